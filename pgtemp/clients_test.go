package pgtemp_test

import (
	"context"
	"database/sql"
	"iter"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

// memo is the row of the tests that run on every client.
type memo struct {
	ID   int64
	Note string
	Pad  string
}

// memos returns n rows with ids from 1, each padded to the width.
func memos(n int, note string, width int) []memo {
	pad := strings.Repeat("x", width)
	rows := make([]memo, n)
	for i := range rows {
		rows[i] = memo{int64(i + 1), note, pad}
	}
	return rows
}

// memosPastUpsertArrays weighs enough for Upsert to want a table.
func memosPastUpsertArrays(note string) []memo { return memos(large, note, 900) }

// memosPastQueryArrays weighs enough for Query to want a table.
func memosPastQueryArrays(note string) []memo { return memos(large, note, 7000) }

// anyClient hides the difference between pgx's handles and those of database/sql.
type anyClient interface {
	exec(sql string) error
	// texts returns the result's only column.
	texts(sql string) ([]string, error)
	begin(t *testing.T) (tx anyClient, commit func() error)
	with(rows []memo, fn func(tx anyClient, table *pgtemp.Table) error, opts ...pgtemp.Option) error
	query(rows []memo, sql string) ([]string, error)
	upsert(rows []memo) (pgtemp.UpsertResult, error)
	upsertSeq(rows iter.Seq2[memo, error]) (pgtemp.UpsertResult, error)
}

func execOn(t *testing.T, c anyClient, sql string) {
	t.Helper()
	require.NoError(t, c.exec(sql), sql)
}

func textsOn(t *testing.T, c anyClient, sql string) []string {
	t.Helper()
	texts, err := c.texts(sql)
	require.NoError(t, err, sql)
	return texts
}

func countOn(t *testing.T, c anyClient, from string) int {
	t.Helper()
	n, err := strconv.Atoi(textsOn(t, c, "SELECT count(*)::text FROM "+from)[0])
	require.NoError(t, err)
	return n
}

// ownTempTables follows FROM, and has a row for each temp table of the backend.
const ownTempTables = "pg_class WHERE relnamespace = pg_my_temp_schema() AND relkind = 'r'"

func ignoreLease(anyClient, *pgtemp.Table) error { return nil }

type pgxClient struct{ db db }

func (c pgxClient) exec(sql string) error { return execErr(c.db, sql) }

func (c pgxClient) texts(sql string) ([]string, error) { return collect[string](c.db.Query(ctx, sql)) }

func (c pgxClient) begin(t *testing.T) (anyClient, func() error) {
	tx := begin(t, c.db)
	return pgxClient{tx}, func() error { return tx.Commit(ctx) }
}

func (c pgxClient) with(rows []memo, fn func(anyClient, *pgtemp.Table) error, opts ...pgtemp.Option) error {
	return pgtemp.With(ctx, c.db, rows, func(tx pgx.Tx, table *pgtemp.Table) error { return fn(pgxClient{tx}, table) }, opts...)
}

func (c pgxClient) query(rows []memo, sql string) ([]string, error) {
	return collect[string](pgtemp.Query(ctx, c.db, rows, sql))
}

func (c pgxClient) upsert(rows []memo) (pgtemp.UpsertResult, error) {
	return pgtemp.Upsert(ctx, c.db, "memos", rows)
}

func (c pgxClient) upsertSeq(rows iter.Seq2[memo, error]) (pgtemp.UpsertResult, error) {
	return pgtemp.UpsertSeq(ctx, c.db, "memos", rows)
}

type stdlibClient struct{ db pgtempsql.DB }

func stdlibTexts(rows *sql.Rows, err error) (texts []string, _ error) {
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var text string
		if err := rows.Scan(&text); err != nil {
			return nil, err
		}
		texts = append(texts, text)
	}
	return texts, rows.Err()
}

func (c stdlibClient) exec(sql string) error {
	_, err := c.db.ExecContext(ctx, sql)
	return err
}

func (c stdlibClient) texts(sql string) ([]string, error) {
	return stdlibTexts(c.db.QueryContext(ctx, sql))
}

func (c stdlibClient) begin(t *testing.T) (anyClient, func() error) {
	tx, err := c.db.(pgtempsql.Beginner).BeginTx(ctx, nil)
	require.NoError(t, err)
	t.Cleanup(func() { _ = tx.Rollback() })
	return stdlibClient{tx}, tx.Commit
}

func (c stdlibClient) with(rows []memo, fn func(anyClient, *pgtemp.Table) error, opts ...pgtemp.Option) error {
	if beginner, ok := c.db.(pgtempsql.Beginner); ok {
		return pgtempsql.With(ctx, beginner, rows, func(tx *sql.Tx, table *pgtemp.Table) error { return fn(stdlibClient{tx}, table) }, opts...)
	}
	return pgtempsql.WithTx(ctx, c.db, rows, func(table *pgtemp.Table) error { return fn(c, table) }, opts...)
}

func (c stdlibClient) query(rows []memo, sql string) ([]string, error) {
	return stdlibTexts(pgtempsql.Query(ctx, c.db, rows, sql))
}

func (c stdlibClient) upsert(rows []memo) (pgtemp.UpsertResult, error) {
	return pgtempsql.Upsert(ctx, c.db, "memos", rows)
}

func (c stdlibClient) upsertSeq(rows iter.Seq2[memo, error]) (pgtemp.UpsertResult, error) {
	return pgtempsql.UpsertSeq(ctx, c.db, "memos", rows)
}

// clientKind is a type of handle, and the way that a test uses it.
type clientKind struct {
	handle string
	inTx   bool
	pooler bool
}

func (k clientKind) String() string {
	name := k.handle
	if k.inTx {
		name += " in a transaction"
	}
	if k.pooler {
		name += " behind PgBouncer"
	}
	return name
}

var clientKinds = []clientKind{
	{handle: "pgtemp.Conn"},
	{handle: "pgtemp.Conn", inTx: true},
	{handle: "pgtemp.Conn", pooler: true},
	{handle: "pgtemp.Conn", inTx: true, pooler: true},
	{handle: "Acquire"},
	{handle: "pgx.Conn"},
	{handle: "pgx.Conn", inTx: true},
	{handle: "pgxpool.Conn"},
	{handle: "pgxpool.Pool"},
	{handle: "pgxpool.Pool", inTx: true},
	{handle: "pgxpool.Pool", pooler: true},
	{handle: "sql.Conn"},
	{handle: "sql.DB"},
	{handle: "sql.DB", inTx: true},
	{handle: "sql.DB", pooler: true},
	{handle: "sql.DB", inTx: true, pooler: true},
}

// clientServer is a server with the ordinary roles app and stranger. App may become clerk or auditor.
type clientServer struct {
	*pgtest.Server
	admin *pgx.Conn
	// adjust, if set, changes the config of each client.
	adjust func(*pgx.ConnConfig)
}

func newClientServer(t *testing.T) *clientServer {
	t.Helper()
	server := ownServer(t)
	admin := plain(t, server.URL())
	exec(t, admin, "CREATE ROLE clerk; CREATE ROLE auditor; CREATE ROLE app LOGIN NOINHERIT IN ROLE clerk, auditor; CREATE ROLE stranger LOGIN")
	return &clientServer{Server: server, admin: admin}
}

func (s *clientServer) urlAs(role string) string {
	return strings.Replace(s.URL(), "postgres@", role+"@", 1)
}

// clientCase is a client on a single backend, with a fresh public schema that has the table memos.
type clientCase struct {
	anyClient
	clientKind
	// conn is the connection under the handle, once that has been used.
	conn *pgx.Conn
}

// use calls fn with the handle or, if the kind says so, with a transaction that then commits.
func (c *clientCase) use(t *testing.T, fn func(anyClient)) {
	t.Helper()
	if !c.inTx {
		fn(c.anyClient)
		return
	}
	tx, commit := c.begin(t)
	fn(tx)
	require.NoError(t, commit())
}

func (s *clientServer) onEveryClient(t *testing.T, test func(t *testing.T, c *clientCase)) {
	t.Helper()
	s.onClients(t, func(clientKind) bool { return true }, test)
}

func (s *clientServer) onClients(t *testing.T, wanted func(clientKind) bool, test func(t *testing.T, c *clientCase)) {
	t.Helper()
	for _, kind := range clientKinds {
		if wanted(kind) {
			t.Run(kind.String(), func(t *testing.T) { test(t, s.open(t, kind)) })
		}
	}
}

func (s *clientServer) open(t *testing.T, kind clientKind) *clientCase {
	t.Helper()
	exec(t, s.admin, `DROP SCHEMA public CASCADE; CREATE SCHEMA public; GRANT ALL ON SCHEMA public TO app, clerk, auditor;
		CREATE TABLE memos (id int8 PRIMARY KEY, note text, pad text); GRANT ALL ON memos TO app`)
	url := s.urlAs("app")
	if kind.pooler {
		bouncer := pgtest.Own(s.NewBouncer("transaction", 1))(t)
		url = pgtest.WithParam(bouncer.URL(), "default_query_exec_mode", "exec")
	}
	config := parse(t, url)
	if s.adjust != nil {
		s.adjust(config)
	}
	c := &clientCase{clientKind: kind}
	c.anyClient = c.connect(t, config)
	return c
}

func (c *clientCase) connect(t *testing.T, config *pgx.ConnConfig) anyClient {
	t.Helper()
	remember := func(_ context.Context, conn *pgx.Conn) error { //nolint:unparam // the form of an AfterConnect hook
		c.conn = conn
		return nil
	}
	pool := func() *pgxpool.Pool {
		return newPool(t, config.ConnString(), 1, func(poolConfig *pgxpool.Config) {
			poolConfig.ConnConfig = config
			poolConfig.AfterConnect = remember
		})
	}
	stdlibDB := func() *sql.DB {
		db := stdlib.OpenDB(*config, stdlib.OptionAfterConnect(remember))
		db.SetMaxOpenConns(1)
		t.Cleanup(func() { db.Close() })
		return db
	}
	switch c.handle {
	case "pgtemp.Conn":
		return pgxClient{connectConfig(t, config, pgtemp.AfterConnect(remember))}
	case "Acquire":
		conn, err := pgtemp.Acquire(ctx, pool())
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close(ctx) })
		return pgxClient{conn}
	case "pgx.Conn":
		conn, err := pgx.ConnectConfig(ctx, config)
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close(ctx) })
		c.conn = conn
		return pgxClient{conn}
	case "pgxpool.Conn":
		conn, err := pool().Acquire(ctx)
		require.NoError(t, err)
		t.Cleanup(conn.Release)
		return pgxClient{conn}
	case "pgxpool.Pool":
		return pgxClient{pool()}
	case "sql.Conn":
		conn, err := stdlibDB().Conn(ctx)
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close() })
		return stdlibClient{conn}
	default:
		return stdlibClient{stdlibDB()}
	}
}
