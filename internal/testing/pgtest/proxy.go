package pgtest

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"
)

// cancelRequestCode follows the length in the first packet of a cancel request.
const cancelRequestCode = 80877102

// Proxy is a TCP proxy on loopback. It passes sessions through untouched, the backend's
// process ID included. It hangs up on a cancel request at once, and leaves it to the
// test when the server gets that request, if ever.
type Proxy struct {
	network, address string // the server's
	onCancel         func(forward func())
	cancels          atomic.Int64
	running          sync.WaitGroup
}

// NewProxy starts a proxy to the server in config, and points config at it. For each cancel
// request it calls onCancel on a goroutine of its own. Forward returns once the server has
// signalled the backend. The test must close its connections.
func NewProxy(tb testing.TB, config *pgconn.Config, onCancel func(forward func())) *Proxy {
	tb.Helper()
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	require.NoError(tb, err)
	p := &Proxy{onCancel: onCancel}
	p.network, p.address = pgconn.NetworkAddress(config.Host, config.Port)
	p.running.Go(func() { p.accept(listener) })
	tb.Cleanup(func() {
		require.NoError(tb, listener.Close())
		p.running.Wait()
	})

	config.Host = "127.0.0.1"
	config.Port = uint16(listener.Addr().(*net.TCPAddr).Port)
	config.TLSConfig = nil // it would hide which connections are cancel requests
	config.Fallbacks = nil
	return p
}

// Cancels counts the cancel requests that the proxy has hung up on.
func (p *Proxy) Cancels() int { return int(p.cancels.Load()) }

func (p *Proxy) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		p.running.Go(func() { p.serve(client) })
	}
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	packet, err := readFirstPacket(client)
	if err != nil {
		return
	}
	if binary.BigEndian.Uint32(packet[4:]) != cancelRequestCode {
		p.relay(client, packet)
		return
	}
	p.cancels.Inc()
	client.Close()
	p.onCancel(func() { p.forward(packet) })
}

// readFirstPacket reads a length that counts itself, a code and the rest.
func readFirstPacket(client io.Reader) ([]byte, error) {
	header := make([]byte, 8)
	if _, err := io.ReadFull(client, header); err != nil {
		return nil, err
	}
	length := int64(binary.BigEndian.Uint32(header))
	rest, err := io.ReadAll(io.LimitReader(client, length-8))
	return append(header, rest...), err
}

// dial opens a connection to the server and sends its first packet.
func (p *Proxy) dial(packet []byte) (net.Conn, error) {
	server, err := new(net.Dialer).DialContext(context.Background(), p.network, p.address)
	if err != nil {
		return nil, err
	}
	if _, err := server.Write(packet); err != nil {
		server.Close()
		return nil, err
	}
	return server, nil
}

// relay copies both ways until either side hangs up.
func (p *Proxy) relay(client net.Conn, packet []byte) {
	server, err := p.dial(packet)
	if err != nil {
		return
	}
	p.running.Go(func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	})
	_, _ = io.Copy(client, server)
}

func (p *Proxy) forward(packet []byte) {
	server, err := p.dial(packet)
	if err != nil {
		return
	}
	defer server.Close()
	_, _ = io.Copy(io.Discard, server)
}
