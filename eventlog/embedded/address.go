package embedded

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// The files of a store.
const (
	lockFile    = "lock"
	addressFile = "address.json"
	ledgerFile  = "ledger.json"
	// The operator creates salvageFile to accept the loss of damaged commits.
	salvageFile = "salvage"
	damagedDir  = "damaged"
	streamsDir  = "jetstream/$G/streams"
	// damageNote lies in the directory of a stream that the server found damaged.
	damageNote = "damaged.txt"
)

const (
	loopback = "127.0.0.1"
	// addressBytes is the size of the address file. It is overwritten in place,
	// so that a store can still be opened and read when the disk is full.
	addressBytes = 128
)

// address tells other processes how to reach the holder.
type address struct {
	PID    int    `json:"pid,omitempty"`
	Port   int    `json:"port,omitempty"` // 0 while the server starts
	Secret string `json:"secret,omitempty"`
	// Closed means that the last holder stopped in order and wrote its ledger.
	Closed bool `json:"closed,omitempty"`
}

// readAddress returns the zero address if the file is missing or half written.
func readAddress(dir string) address {
	var at address
	data, err := os.ReadFile(filepath.Join(dir, addressFile))
	if err != nil || json.Unmarshal(data, &at) != nil {
		return address{}
	}
	return at
}

func (at address) write(dir string, durable bool) (err error) {
	data, err := json.Marshal(at)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(dir, addressFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	// A store that was copied or unpacked may have come with wider permissions.
	if err := file.Chmod(0o600); err != nil {
		return err
	}
	if _, err := fmt.Fprintf(file, "%-*s\n", addressBytes-1, data); err != nil {
		return err
	}
	if err := file.Truncate(addressBytes); err != nil || !durable {
		return err
	}
	return file.Sync()
}

func syncFile(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0) // Windows syncs only what is open for writing
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// replaceFile gives a file new content, all of it or none.
func replaceFile(path string, data []byte) error {
	temporary := path + ".new"
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(temporary))
	}
	if err := os.Rename(temporary, path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	_ = dir.Sync() // not every system can sync a directory
	return dir.Close()
}
