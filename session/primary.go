package session

import (
	"context"
	"io"
	"net"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Pgpool-II spreads reads over standbys, which have neither the session's temp tables nor
// what set_config wrote, and whose catalog may lag. It does not announce itself, so what
// follows applies through any proxy.

const (
	// readsCatalog makes Pgpool-II send a query to the primary, whatever its settings.
	// PostgreSQL neither plans nor runs a WITH query that nothing refers to.
	readsCatalog = "pgtemp_primary AS (SELECT FROM pg_catalog.pg_class)"
	// noLoadBalance does the same in front of any SQL, unless allow_sql_comments is on.
	noLoadBalance = "/*NO LOAD BALANCE*/ "
)

// keepOnPrimary rewrites the queries among the steps. Other statements stay as they are:
// writes go to the primary anyway, and BEGIN and SAVEPOINT must reach every node.
func (s *Session) keepOnPrimary(all []step) {
	if s.started && !s.relayed {
		return
	}
	for i := range all {
		all[i].sql = withCatalogRead(all[i].sql)
	}
}

func withCatalogRead(sql string) string {
	if strings.HasPrefix(sql, "SELECT") {
		return "WITH " + readsCatalog + " " + sql
	}
	for _, with := range []string{"WITH RECURSIVE", "WITH"} {
		rest, found := strings.CutPrefix(sql, with)
		if found {
			return with + " " + readsCatalog + "," + rest
		}
	}
	return sql
}

// sendCopyScript sends statements of which one is a COPY FROM STDIN. Pgpool-II sends a
// query of several statements to the primary alone. So through a proxy a leading BEGIN
// goes on its own, or a later SAVEPOINT would fail on the standby and end the session.
func (s *Session) sendCopyScript(ctx context.Context, sql string, data io.Reader) error {
	rest, begins := strings.CutPrefix(sql, "BEGIN; ")
	if begins && s.relayed {
		if err := s.conn.PgConn().Exec(ctx, "BEGIN").Close(); err != nil {
			return err
		}
		sql = rest
	}
	_, err := s.conn.PgConn().CopyFrom(ctx, data, sql)
	return err
}

// localPort returns the port of our end of the connection, or zero for a Unix socket.
func localPort(conn *pgx.Conn) int {
	address, ok := conn.PgConn().Conn().LocalAddr().(*net.TCPAddr)
	if !ok {
		return 0
	}
	return address.Port
}
