package pgtest

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// Main runs a package's tests inside Run, then the given checks.
func Main(m *testing.M, checks ...func() error) {
	flag.Parse()
	if flag.Lookup("test.bench").Value.String() == "" {
		quickServers = new(template)
	}
	err := Run(func() error {
		if code := m.Run(); code != 0 {
			return fmt.Errorf("tests exited with code %d", code)
		}
		return nil
	})
	if quickServers != nil {
		err = errors.Join(err, quickServers.close())
	}
	for _, check := range checks {
		if err == nil {
			err = check()
		}
	}
	if err != nil {
		log.Fatal(err)
	}
}

// URL returns a connection string for a schema that lasts as long as the test.
// The package must use Main.
func URL(tb testing.TB) string {
	tb.Helper()
	connString, drop, err := Scratch(os.Getenv("DATABASE_URL"))
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, drop()) })
	return connString
}

// Own takes the results of a server's constructor, and gives a function that ties
// the server to a test: pgtest.Own(pgtest.NewServer())(t).
func Own[S io.Closer](server S, err error) func(testing.TB) S {
	return func(tb testing.TB) S {
		tb.Helper()
		require.NoError(tb, err)
		tb.Cleanup(func() { require.NoError(tb, server.Close()) })
		return server
	}
}
