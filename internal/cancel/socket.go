package cancel

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strconv"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgconn"
)

// socket tells whether pgx is waiting for the server. While a caller holds rows open
// without reading them it is not, and their statement may have finished long ago.
type socket struct {
	net.Conn
	calls atomic.Int32 // reads and writes in progress
	used  atomic.Bool  // one has begun since the last call of busy
}

func (s *socket) Read(p []byte) (int, error) {
	s.used.Store(true)
	s.calls.Add(1)
	defer s.calls.Add(-1)
	return s.Conn.Read(p)
}

func (s *socket) Write(p []byte) (int, error) {
	s.used.Store(true)
	s.calls.Add(1)
	defer s.calls.Add(-1)
	return s.Conn.Write(p)
}

// NetConn returns the connection underneath, as the method of tls.Conn does.
func (s *socket) NetConn() net.Conn { return s.Conn }

// busy reports whether the socket is in use, or has been since the last call.
func (s *socket) busy() bool {
	used := s.used.Swap(false)
	return used || s.calls.Load() > 0
}

const clientSQL = "SELECT pg_catalog.pg_backend_pid(), pg_catalog.host(pg_catalog.inet_client_addr()), pg_catalog.inet_client_port()"

// isDirect reports whether the backend's client is our own socket. The process ID alone
// cannot tell, because a TCP proxy passes the real one.
func isDirect(ctx context.Context, conn *pgconn.PgConn) (bool, error) {
	results, err := conn.Exec(ctx, clientSQL).ReadAll()
	var refusal *pgconn.PgError
	if errors.As(err, &refusal) && !conn.IsClosed() {
		return false, ctx.Err() // a server that will not say counts as a proxy
	}
	if err != nil {
		return false, err
	}
	if len(results) != 1 || len(results[0].Rows) != 1 || len(results[0].Rows[0]) != 3 {
		return false, nil
	}
	row := results[0].Rows[0]
	pid := string(row[0])
	host := string(row[1])
	port := string(row[2])
	if pid != strconv.FormatUint(uint64(conn.PID()), 10) {
		return false, nil
	}
	return sameAddress(conn.Conn().LocalAddr(), host, port), nil
}

// sameAddress compares our end of the socket with the server's view of it, which is
// empty for a Unix socket.
func sameAddress(local net.Addr, host, port string) bool {
	switch local := local.(type) {
	case *net.UnixAddr:
		return host == ""
	case *net.TCPAddr:
		seen, err := netip.ParseAddr(host)
		return err == nil && local.IP.Equal(seen.AsSlice()) && port == strconv.Itoa(local.Port)
	default:
		return false
	}
}
