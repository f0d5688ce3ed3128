package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/jackc/pgx/v5/pgxpool"
)

const postgresConnections = 64

var errNoPostgres = errors.New("PostgreSQL is not installed: there is no initdb on the PATH or in /usr/lib/postgresql/*/bin; on Debian, run apt-get install postgresql")

func postgresRow(sessions int) measure {
	return func(ctx context.Context, t *trial) (samples, error) {
		pool, err := t.startPostgres(ctx)
		if err != nil {
			return samples{}, err
		}
		inserts, err := t.inserts(ctx, pool, sessions)
		if err != nil {
			return samples{}, err
		}
		log, err := t.newStore(ctx)
		if err != nil {
			return samples{}, err
		}
		commands, err := t.commands(ctx, log, sessions, false)
		if err != nil {
			return samples{}, err
		}
		return t.compare(ctx, t.rounds, commands, inserts)
	}
}

// inserts is an events table, whose key is its conflict check. The driver prepares
// the statement, and the server does not parse the payload.
func (t *trial) inserts(ctx context.Context, pool *pgxpool.Pool, sessions int) (side, error) {
	stored, err := payloads(ctx)
	if err != nil {
		return nil, err
	}
	_, err = pool.Exec(ctx, `CREATE TABLE events (session text COLLATE "C", version bigint, data bytea NOT NULL, PRIMARY KEY (session, version))`)
	if err != nil {
		return nil, err
	}
	scripts := make([]script, sessions)
	for i := range scripts {
		scripts[i].id = sessionID(i)
	}
	turn := func(ctx context.Context) (float64, error) {
		return t.rate(sessions, func(i int) error {
			s := &scripts[i]
			_, err := pool.Exec(ctx, `INSERT INTO events VALUES ($1, $2, $3)`, s.id, s.done+1, stored[s.done%cycle])
			s.done++
			return err
		})
	}
	_, err = turn(ctx) // to open the connections
	return turn, err
}

// startPostgres runs a server of its own, with the default durability: fsync and
// synchronous_commit are on. Clients come in by the socket in its private
// directory, which is faster than TCP and needs no password.
func (t *trial) startPostgres(ctx context.Context) (*pgxpool.Pool, error) {
	bin, err := postgresDir()
	if err != nil {
		return nil, err
	}
	// The run's own directory is closed to the user that the server may run as.
	dir, err := os.MkdirTemp(filepath.Dir(t.dir), "turnstile-pg-")
	if err != nil {
		return nil, err
	}
	t.onClose(func() error { return os.RemoveAll(dir) })
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	owner, err := unprivileged(dir)
	if err != nil {
		return nil, err
	}
	command := func(ctx context.Context, name string, args ...string) error {
		cmd := exec.CommandContext(ctx, filepath.Join(bin, name), append([]string{"-D", filepath.Join(dir, "data")}, args...)...)
		cmd.Dir, cmd.SysProcAttr = dir, owner
		_, err := output(cmd)
		return err
	}
	if err := command(ctx, "initdb", "-U", "bench", "--auth-local=trust", "--auth-host=reject", "--no-locale", "--no-sync"); err != nil {
		return nil, err
	}
	ports, err := t.reservePorts(1)
	if err != nil {
		return nil, err
	}
	port := strconv.Itoa(ports[0])
	settings := fmt.Sprintf("-h %s -p %s -k '%s' -c shared_buffers=512MB -c max_wal_size=4GB", loopback, port, dir)
	// An interrupted start would leave a server that nobody stops.
	lasting := context.WithoutCancel(ctx)
	if err := command(lasting, "pg_ctl", "start", "-l", filepath.Join(dir, "log"), "-o", settings); err != nil {
		return nil, err
	}
	t.onClose(func() error { return command(lasting, "pg_ctl", "stop", "-m", "immediate") })

	pool, err := pgxpool.New(ctx, fmt.Sprintf("host='%s' port=%s user=bench dbname=postgres pool_max_conns=%d", dir, port, postgresConnections))
	if err == nil {
		t.onClose(func() error { pool.Close(); return nil })
	}
	return pool, err
}

func postgresDir() (string, error) {
	if initdb, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(initdb), nil
	}
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1]), nil
	}
	return "", errNoPostgres
}
