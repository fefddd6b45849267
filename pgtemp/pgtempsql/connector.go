package pgtempsql

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/session"
)

// Open returns a database on pgtemp's driver, from any string that pgx accepts. Like sql.Open,
// it does not connect. The result's Driver method returns its [*Connector].
func Open(connString string, opts ...pgtemp.ConnOption) (*sql.DB, error) {
	config, err := pgx.ParseConfig(connString)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(NewConnector(config, opts...)), nil
}

// Connector is pgtemp's driver, for sql.OpenDB or for a wrapper such as otelsql.OpenDB.
// It is safe for concurrent use.
//
// Its connections behave as those of pgx's stdlib package do. In sql.Conn.Raw, reach pgx with
// driverConn.(interface{ Conn() *pgx.Conn }), which counts as a call of [pgtemp.Conn.Conn].
type Connector struct {
	// NoFolding sends long lists as they were written. Set it before the first use.
	NoFolding bool

	config  *pgx.ConnConfig
	options session.Config
	group   *pgtemp.Group
}

// NewConnector returns the driver for a config made by pgx.ParseConfig. It takes every option
// but pgtemp.RestartAfter, for which a database has SetConnMaxLifetime.
func NewConnector(config *pgx.ConnConfig, opts ...pgtemp.ConnOption) *Connector {
	c := &Connector{config: config.Copy()}
	for _, opt := range opts {
		opt(&c.options)
	}
	// A group refuses the hook, so the connector runs it.
	c.group = pgtemp.NewGroup(append(slices.Clone(opts), pgtemp.AfterConnect(nil))...)
	return c
}

// Stats returns the sum over every connection that the connector has made.
func (c *Connector) Stats() pgtemp.Stats { return c.group.Stats() }

// Leases lists the live leases of every connection, oldest first.
func (c *Connector) Leases() []pgtemp.LeaseInfo { return c.group.Leases() }

// Connect implements driver.Connector.
func (c *Connector) Connect(ctx context.Context) (driver.Conn, error) {
	return c.connect(ctx, c.config)
}

// Driver implements driver.Connector. It returns c.
func (c *Connector) Driver() driver.Driver { return c }

// Open implements driver.Driver. The connection has the connector's options.
func (c *Connector) Open(connString string) (driver.Conn, error) {
	config, err := pgx.ParseConfig(connString)
	if err != nil {
		return nil, err
	}
	return c.connect(context.Background(), config)
}

// defaultDescriptions is pgx's default capacity for its description cache.
const defaultDescriptions = 512

func (c *Connector) connect(ctx context.Context, config *pgx.ConnConfig) (driver.Conn, error) {
	if c.options.RestartAge > 0 || c.options.RestartLeases > 0 {
		return nil, errors.New("pgtemp: RestartAfter is for pgtemp.Connect; on a *sql.DB, use SetConnMaxLifetime")
	}
	own := *config
	// Folded statements use this cache, which nothing else does unless the exec mode asks for it.
	own.DescriptionCacheCapacity = cmp.Or(own.DescriptionCacheCapacity, defaultDescriptions)
	opened, err := stdlib.GetConnector(own, stdlib.OptionAfterConnect(c.setUp)).Connect(ctx)
	if err != nil {
		return nil, err
	}
	inner := opened.(*stdlib.Conn)
	return &conn{inner: inner, session: session.For(inner.Conn()), folds: !c.NoFolding}, nil
}

func (c *Connector) setUp(ctx context.Context, raw *pgx.Conn) error {
	if err := c.group.AfterConnect(ctx, raw); err != nil {
		return err
	}
	if c.options.AfterConnect == nil {
		return nil
	}
	if err := c.options.AfterConnect(ctx, raw); err != nil {
		return fmt.Errorf("pgtemp: after-connect hook: %w", err)
	}
	return nil
}
