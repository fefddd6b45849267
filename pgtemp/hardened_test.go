package pgtemp_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// forbidDDL holds for the rest of the test.
func forbidDDL(t *testing.T, admin *pgx.Conn) {
	t.Helper()
	exec(t, admin, `CREATE OR REPLACE FUNCTION no_ddl() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'only migrations may run DDL'; END $$;
		CREATE EVENT TRIGGER no_ddl ON ddl_command_start EXECUTE FUNCTION no_ddl()`)
	t.Cleanup(func() { exec(t, admin, "DROP EVENT TRIGGER no_ddl") })
}

func TestHelpersUseArraysWhereDDLIsForbidden(t *testing.T) {
	t.Parallel()
	server := newClientServer(t)
	for name, helper := range map[string]func(*testing.T, anyClient){
		"Upsert": func(t *testing.T, c anyClient) {
			result, err := c.upsert(memosPastUpsertArrays("a"))
			require.NoError(t, err)
			require.Equal(t, pgtemp.UpsertResult{Inserted: large}, result)
			require.Equal(t, large, countOn(t, c, "memos"))
		},
		"UpsertSeq": func(t *testing.T, c anyClient) {
			result, err := c.upsertSeq(once(t, memosPastUpsertArrays("a")))
			require.NoError(t, err)
			require.Equal(t, pgtemp.UpsertResult{Inserted: large}, result)
			require.Equal(t, large, countOn(t, c, "memos"))
		},
		"Query": func(t *testing.T, c anyClient) {
			got, err := c.query(memosPastQueryArrays("a"), "SELECT count(*)::text FROM "+pgtemp.Input)
			require.NoError(t, err)
			require.Equal(t, []string{fmt.Sprint(large)}, got)
		},
	} {
		t.Run(name, func(t *testing.T) {
			server.onClients(t, takesHeavyInput, func(t *testing.T, c *clientCase) {
				forbidDDL(t, server.admin)
				c.use(t, func(c anyClient) { helper(t, c) })
			})
		})
	}
}

func TestLeaseIsUnavailableWhereDDLIsForbidden(t *testing.T) {
	t.Parallel()
	server := newClientServer(t)
	server.onEveryClient(t, func(t *testing.T, c *clientCase) {
		forbidDDL(t, server.admin)
		c.use(t, func(c anyClient) {
			require.ErrorIs(t, c.with(memos(3, "", 0), ignoreLease), pgtemp.ErrUnavailable)
			require.ErrorIs(t, c.with(memos(large, "", 0), ignoreLease), pgtemp.ErrUnavailable)
			require.ErrorIs(t, c.with(memos(3, "", 0), ignoreLease, namedWanted), pgtemp.ErrUnavailable)
		})
	})
	forbidDDL(t, server.admin)
	for way, get := range ways {
		for _, size := range []int{3, large} {
			t.Run(fmt.Sprint(way, "/", size), func(t *testing.T) {
				conn := connectTo(t, server.urlAs("app"))
				_, err := get(t, conn, upTo(size))
				require.ErrorIs(t, err, pgtemp.ErrUnavailable)

				tx := begin(t, conn)
				_, err = get(t, tx, upTo(size))
				require.ErrorIs(t, err, pgtemp.ErrUnavailable)
				require.NoError(t, tx.Commit(ctx))
			})
		}
	}
}

var safeUpdateWords = regexp.MustCompile(`(?i)\b(DELETE\s+FROM|(DO|FOR|KEY)\s+UPDATE|UPDATE\s|WHERE\b)|[();]`)

// breaksSafeUpdate applies pg_safeupdate's rule: each DELETE and UPDATE, also in a WITH
// clause, needs a WHERE of its own.
func breaksSafeUpdate(sql string) bool {
	needsWhere := []bool{false} // by depth of parentheses
	for _, word := range safeUpdateWords.FindAllString(sql+";", -1) {
		depth := len(needsWhere) - 1
		switch strings.ToUpper(strings.Fields(word)[0]) {
		case "DELETE", "UPDATE":
			needsWhere[depth] = true
		case "WHERE":
			needsWhere[depth] = false
		case "(":
			needsWhere = append(needsWhere, false)
		case ")", ";":
			if needsWhere[depth] {
				return true
			}
			if word == ")" && depth > 0 {
				needsWhere = needsWhere[:depth]
			}
		}
	}
	return false
}

// safeUpdateLog stands in for pg_safeupdate, and collects the statements that it would refuse.
type safeUpdateLog struct {
	mu      sync.Mutex
	refused []string
}

func (l *safeUpdateLog) attach(config *pgx.ConnConfig) {
	config.AfterNetConnect = func(_ context.Context, _ *pgconn.Config, conn net.Conn) (net.Conn, error) {
		// The start-up message has no type byte, so it gets a dummy.
		return &safeUpdateConn{Conn: conn, log: l, unread: []byte{0}}, nil
	}
}

func (l *safeUpdateLog) take() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	refused := l.refused
	l.refused = nil
	return refused
}

type safeUpdateConn struct {
	net.Conn
	log    *safeUpdateLog
	unread []byte // guarded by log.mu
}

func (c *safeUpdateConn) Write(p []byte) (int, error) {
	c.inspect(p)
	return c.Conn.Write(p)
}

func (c *safeUpdateConn) inspect(p []byte) {
	c.log.mu.Lock()
	defer c.log.mu.Unlock()
	c.unread = append(c.unread, p...)
	for len(c.unread) >= 5 {
		end := 1 + int(binary.BigEndian.Uint32(c.unread[1:]))
		if end > len(c.unread) {
			return
		}
		var sql string
		switch c.unread[0] {
		case 'Q':
			sql = string(c.unread[5:end])
		case 'P': // the statement's name comes first
			sql = strings.Split(string(c.unread[5:end]), "\x00")[1]
		}
		if breaksSafeUpdate(sql) {
			c.log.refused = append(c.log.refused, sql)
		}
		c.unread = c.unread[end:]
	}
}

func TestSafeUpdateStandInFollowsTheRule(t *testing.T) {
	t.Parallel()
	for sql, want := range map[string]bool{
		"DELETE FROM t":                                       true,
		"DELETE FROM t WHERE true":                            false,
		"DELETE FROM t; SELECT WHERE true":                    true,
		"UPDATE t SET a = (SELECT 1 WHERE true)":              true,
		"WITH a AS (SELECT WHERE true) DELETE FROM t":         true,
		"WITH a AS (DELETE FROM t) SELECT WHERE true":         true,
		"INSERT INTO t TABLE u ON CONFLICT (a) DO UPDATE SET": false,
	} {
		t.Run(sql, func(t *testing.T) { require.Equal(t, want, breaksSafeUpdate(sql)) })
	}
}

func TestEveryDeleteAndUpdateHasAWhere(t *testing.T) {
	t.Parallel()
	var log safeUpdateLog
	server := newClientServer(t)
	server.adjust = log.attach
	server.onEveryClient(t, func(t *testing.T, c *clientCase) {
		heavy := memos(5, "", 900_000)
		for range 2 { // cold, then warm
			c.use(t, func(c anyClient) {
				for _, size := range []int{0, 3, 2000, large} {
					require.NoError(t, c.with(memos(size, "", 0), ignoreLease))
				}
				require.NoError(t, c.with(memos(3, "", 0), ignoreLease, namedWanted))
				for _, rows := range [][]memo{memos(3, "", 0), heavy} {
					_, err := c.upsert(rows)
					require.NoError(t, err)
				}
			})
		}
		require.Empty(t, log.take())
	})
	for way, get := range ways {
		t.Run(way, func(t *testing.T) {
			conn := server.open(t, clientKind{handle: "Acquire"}).anyClient.(pgxClient).db.(*pgtemp.Conn)
			for _, size := range []int{3, 3, large, large} {
				table, err := get(t, conn, upTo(size))
				require.NoError(t, err)
				table.Release()
			}
			require.NoError(t, conn.Close(ctx))
			require.Empty(t, log.take())
		})
	}
	t.Run("the stand-in sees a statement without one", func(t *testing.T) {
		execOn(t, server.open(t, clientKind{handle: "pgx.Conn"}), "DELETE FROM memos")
		require.Len(t, log.take(), 1)
	})
}
