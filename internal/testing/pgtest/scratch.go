package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"os"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Scratch makes a schema in the database at base. It returns a connection string
// that has the schema as its search path, and a function that drops it.
func Scratch(base string) (connString string, drop func() error, err error) {
	schema := "pgtemp_" + strings.ToLower(rand.Text())
	if err := execOnce(base, "CREATE SCHEMA "+schema); err != nil {
		return "", nil, err
	}
	return WithParam(base, "search_path", schema), func() error { return execOnce(base, "DROP SCHEMA "+schema+" CASCADE") }, nil
}

// WithParam sets a parameter in a connection string of either form.
func WithParam(connString, name, value string) string {
	u, err := url.Parse(connString)
	if err != nil || u.Scheme == "" {
		return connString + " " + name + "=" + value
	}
	query := u.Query()
	query.Set(name, value)
	u.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
	return u.String()
}

func execOnce(connString, sql string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, connString)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, sql)
	return errors.Join(err, conn.Close(ctx))
}

// Run calls fn with $DATABASE_URL pointing at a scratch schema: in the database it
// named before or, if it was unset, on a throwaway server. Both are then removed.
func Run(fn func() error) (err error) {
	base := os.Getenv("DATABASE_URL")
	if base == "" {
		server, startErr := NewServer()
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, server.Close()) }()
		base = server.URL()
	}
	scratch, drop, err := Scratch(base)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, drop()) }()
	if err := os.Setenv("DATABASE_URL", scratch); err != nil {
		return err
	}
	return fn()
}
