package pgtest

import (
	"errors"
	"path/filepath"
	"sync"
)

// quickServers is set while Main runs tests. It is nil for benchmarks and programs,
// whose servers must behave as real ones do.
var quickServers *template

// template is a data directory that initdb makes once, and that each server copies.
type template struct {
	once   sync.Once
	source *process
	err    error
}

// copyTo gives s its data directory.
func (t *template) copyTo(s *Server) error {
	t.once.Do(func() { t.err = t.create(s.bin) })
	if t.err != nil {
		return t.err
	}
	return s.run("cp", "-Rp", filepath.Join(t.source.dir, "data"), "data")
}

func (t *template) create(bin string) (err error) {
	t.source, err = newProcess()
	if err != nil {
		return err
	}
	server := Server{process: t.source, bin: bin}
	// The supervisor has nothing to run. It removes the directory if the tests are killed.
	return errors.Join(t.source.launch("TERM", "sleep", "2147483647"), server.initdb())
}

func (t *template) close() error {
	if t.source == nil {
		return nil
	}
	return t.source.Close()
}
