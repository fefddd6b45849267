package pipeline

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// Pgpool-II spreads reads over standbys, which have neither the session's temp tables nor
// what set_config wrote, and whose catalog may lag. It does not announce itself, so our
// queries are kept on the primary through any proxy.

const (
	// readsCatalog makes Pgpool-II send a query to the primary, whatever its settings.
	// PostgreSQL neither plans nor runs a WITH query that nothing refers to.
	readsCatalog = "pgtemp_primary AS (SELECT FROM pg_catalog.pg_class)"
	// NoLoadBalance does the same in front of any SQL, unless allow_sql_comments is on.
	NoLoadBalance = "/*NO LOAD BALANCE*/ "
)

// Direct reports whether the backend's client is known to be our own socket.
func (c *Conn) Direct() bool { return c.direct }

// OnPrimary returns a query of ours in a form that no proxy sends to a standby. Other statements
// stay as they are: writes go to the primary anyway, and BEGIN and SAVEPOINT must reach every node.
func (c *Conn) OnPrimary(sql string) string {
	if c.direct {
		return sql
	}
	if strings.HasPrefix(sql, "SELECT") {
		return "WITH " + readsCatalog + " " + sql
	}
	for _, with := range []string{"WITH RECURSIVE", "WITH"} {
		if rest, found := strings.CutPrefix(sql, with); found {
			return with + " " + readsCatalog + "," + rest
		}
	}
	return sql
}

// FindRoute learns what stands between us and the server, and reports whether that may
// be a pooler, which can give each transaction another backend. The statements ride along.
func (c *Conn) FindRoute(ctx context.Context, also ...Statement) (pooled bool, err error) {
	var backendPID uint32
	var clientPort int
	route := Statement{SQL: "SELECT pg_backend_pid(), coalesce(inet_client_port(), 0)", Scan: []any{&backendPID, &clientPort}}
	if err := c.Send(ctx, Batch{Guarded: append(also, route)}); err != nil {
		return false, err
	}
	// A pooler makes up the process ID that it gives its clients.
	if backendPID == c.conn.PgConn().PID() {
		c.direct = clientPort == c.localPort()
		return false, nil
	}
	pinned, err := c.pinnedByPgpool(ctx, backendPID)
	return !pinned, err
}

// localPort returns the port of our end of the connection, or zero for a Unix socket.
func (c *Conn) localPort() int {
	if address, ok := c.conn.PgConn().Conn().LocalAddr().(*net.TCPAddr); ok {
		return address.Port
	}
	return 0
}

// maxPID is the highest process ID that Linux gives out. PgBouncer's made-up ones are
// nearly all higher, so it is spared a question that would leave an error in the server's log.
const maxPID = 1 << 22

// pinnedByPgpool reports whether Pgpool-II is what we connected to. It keeps one backend on
// each node for the whole session, and gives its client the process ID of any of them. A
// pooler in front of it would give another, so the answer to SHOW is not proof enough.
func (c *Conn) pinnedByPgpool(ctx context.Context, backendPID uint32) (bool, error) {
	givenPID := c.conn.PgConn().PID()
	if givenPID > maxPID {
		return false, nil
	}
	pools, err := c.showPools(ctx)
	if err != nil || pools == nil {
		return false, err
	}
	for _, pids := range backendsBySession(pools) {
		if slices.Contains(pids, fmt.Sprint(backendPID)) && slices.Contains(pids, fmt.Sprint(givenPID)) {
			return true, nil
		}
	}
	return false, nil
}

// showPools returns Pgpool-II's list of backends, or nil if the question was refused.
// Pgpool-II answers only a simple query that has no other statement in it.
func (c *Conn) showPools(ctx context.Context) (*pgconn.Result, error) {
	conn := c.conn.PgConn()
	before := c.Status()
	if before != Idle {
		if err := conn.Exec(ctx, beginGuard).Close(); err != nil {
			return nil, err
		}
	}
	results, err := conn.Exec(ctx, "SHOW pool_pools").ReadAll()
	c.rollBackFailed(ctx, before, true)
	if ServerError(err).Code != "" && !c.Closed() {
		return nil, ctx.Err()
	}
	if err != nil || len(results) != 1 {
		return nil, err
	}
	return results[0], nil
}

// backendsBySession groups the backends' process IDs by Pgpool-II's process and its slot.
func backendsBySession(pools *pgconn.Result) map[[2]string][]string {
	sessions := make(map[[2]string][]string)
	for _, row := range pools.Rows {
		values := make(map[string]string)
		for i, field := range pools.FieldDescriptions {
			values[field.Name] = string(row[i])
		}
		session := [2]string{values["pool_pid"], values["pool_id"]}
		sessions[session] = append(sessions[session], values["pool_backendpid"])
	}
	return sessions
}
