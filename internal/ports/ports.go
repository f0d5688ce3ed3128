// Package ports reserves loopback ports for servers whose address must be known before
// they start, or must stay theirs across a restart.
//
// A port that the system picked can go to any other socket as soon as it is closed. These
// lie below the range that systems pick from, and other processes that use this package
// leave them alone.
package ports

import (
	"fmt"
	"math/rand/v2"
	"net"
)

const (
	lowest, highest = 12000, 32000
	maxTries        = 100
)

// Port is a TCP port of 127.0.0.1 that was free when it was reserved.
type Port struct {
	Number int
	// claim is the UDP port of the same number, which leaves the TCP port to the server.
	claim *net.UDPConn
}

// Reserve returns a port, which the caller releases once its server has stopped for good.
func Reserve() (port Port, err error) {
	for range maxTries {
		port, err = reserve(lowest + rand.N(highest-lowest))
		if err == nil {
			return port, nil
		}
	}
	return Port{}, fmt.Errorf("find a free port: %w", err)
}

func reserve(number int) (Port, error) {
	loopback := net.IPv4(127, 0, 0, 1)
	claim, err := net.ListenUDP("udp", &net.UDPAddr{IP: loopback, Port: number})
	if err != nil {
		return Port{}, err
	}
	probe, err := net.ListenTCP("tcp", &net.TCPAddr{IP: loopback, Port: number})
	if err != nil {
		_ = claim.Close()
		return Port{}, err
	}
	return Port{number, claim}, probe.Close()
}

// Address returns the port as HOST:PORT.
func (p Port) Address() string { return p.claim.LocalAddr().String() }

// Release lets others reserve the port.
func (p Port) Release() error { return p.claim.Close() }
