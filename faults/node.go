package main

import (
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
)

// nodeConfig describes a NATS server of a cluster.
type nodeConfig struct {
	Name, Dir string
	Routes    []string
	// Advertise is an address that leads nowhere. Servers tell each other of
	// their peers, and must not learn of a way around the relays.
	Advertise string
}

// runNode prints the server's client port and route port, and runs until it is killed.
func runNode(config nodeConfig) error {
	s, err := server.NewServer(&server.Options{
		ServerName: config.Name, Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, Logtime: true,
		JetStream: true, StoreDir: config.Dir, SyncAlways: true,
		Routes: server.RoutesFromStr(strings.Join(config.Routes, ",")),
		Cluster: server.ClusterOpts{
			Name: "faults", Host: "127.0.0.1", Port: server.RANDOM_PORT, Advertise: config.Advertise, NoAdvertise: true,
		},
	})
	if err != nil {
		return err
	}
	s.ConfigureLogger()
	s.Start()
	if !s.ReadyForConnections(recoveryLimit) {
		return errors.New("the server did not start")
	}
	fmt.Println(s.Addr().(*net.TCPAddr).Port, s.ClusterAddr().Port)
	s.WaitForShutdown()
	return errors.New("the server shut itself down")
}
