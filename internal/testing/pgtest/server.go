// Package pgtest gives tests, benchmarks and the demo real servers: a scratch
// schema, throwaway PostgreSQL and PgBouncer processes on loopback, and a wire to
// them that can count, delay and fail.
package pgtest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
)

// Server is a throwaway PostgreSQL server.
type Server struct {
	*process
	bin      string
	settings []string
}

// NewServer starts a server from the programs in $PGTEMP_PGBIN or, without that,
// from the system's. Each setting has the form name=value.
//
// In tests that Main runs, the server copies its data directory and has fsync off.
func NewServer(settings ...string) (*Server, error) {
	bin := os.Getenv("PGTEMP_PGBIN")
	if quickServers == nil {
		return newServer(bin, settings, (*Server).initdb)
	}
	return newServer(bin, append([]string{"fsync=off"}, settings...), quickServers.copyTo)
}

// NewTranslatedServer starts a server that can take the given locales, such as de_DE,
// for lc_messages. It uses the system's programs, since conda-forge builds no translations.
func NewTranslatedServer(locales ...string) (*Server, error) {
	return newServer("", nil, func(s *Server) error {
		for _, locale := range locales {
			if err := s.run("localedef", "-i", locale, "-f", "UTF-8", "./"+locale+".UTF-8"); err != nil {
				return err
			}
		}
		return s.initdb()
	})
}

// NewStandby starts a hot standby that streams from s.
func (s *Server) NewStandby() (*Server, error) {
	return newServer(s.bin, s.settings, func(standby *Server) error {
		return standby.tool("pg_basebackup", "-d", s.URL(), "-D", "data", "-R", "--checkpoint=fast", "--no-sync")
	})
}

func newServer(bin string, settings []string, makeData func(*Server) error) (*Server, error) {
	if bin == "" {
		initdb, err := find("initdb", "/usr/lib/postgresql/*/bin", "/opt/homebrew/opt/postgresql*/bin")
		if err != nil {
			return nil, err
		}
		bin = filepath.Dir(initdb)
	}
	p, err := newProcess()
	if err != nil {
		return nil, err
	}
	s := &Server{p, bin, settings}
	err = makeData(s)
	if err == nil {
		err = s.Start()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Server) tool(name string, args ...string) error {
	return s.run(filepath.Join(s.bin, name), args...)
}

func (s *Server) initdb() error {
	return s.tool("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
}

// Start starts a server that was stopped.
func (s *Server) Start() error {
	args := []string{filepath.Join(s.bin, "postgres"), "-D", "data", "-p", strconv.Itoa(s.port), "-h", "127.0.0.1", "-k", ""}
	for _, setting := range s.settings {
		args = append(args, "-c", setting)
	}
	return s.start("INT", args...)
}

// Stop shuts the server down and keeps its data.
func (s *Server) Stop() error { return s.stop("keep") }

// Promote turns a standby into a primary.
func (s *Server) Promote() error { return s.tool("pg_ctl", "-D", "data", "-w", "promote") }

// Bouncer is a throwaway PgBouncer.
type Bouncer struct{ *process }

// NewBouncer starts a PgBouncer in front of s, with the given pool_mode and number of backends.
func (s *Server) NewBouncer(mode string, backends int) (*Bouncer, error) {
	program, err := find("pgbouncer", "/usr/sbin")
	if err != nil {
		return nil, err
	}
	p, err := newProcess()
	if err != nil {
		return nil, err
	}
	config := fmt.Sprintf(`[databases]
postgres = host=127.0.0.1 port=%d user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = %s
default_pool_size = %d
`, s.port, p.port, mode, backends)
	err = os.WriteFile(filepath.Join(p.dir, "pgbouncer.ini"), []byte(config), 0o644)
	if err == nil {
		err = p.start("KILL", program, "pgbouncer.ini")
	}
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return &Bouncer{p}, nil
}
