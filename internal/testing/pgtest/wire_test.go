package pgtest

import (
	"bytes"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"
)

func TestFaultStrikesOnceWithSeveralReaders(t *testing.T) {
	client, server := net.Pipe()
	var wire Wire
	var config pgconn.Config
	wire.Attach(&config)
	conn, err := config.AfterNetConnect(t.Context(), &config, client)
	require.NoError(t, err)

	var faults, received atomic.Int64
	wire.Arm(1, func(net.Conn) {
		faults.Inc()
		time.Sleep(10 * time.Millisecond) // lets the other readers arrive
	})
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			n, err := io.Copy(io.Discard, conn)
			assert.NoError(t, err)
			received.Add(n)
		})
	}
	go func() { _, _ = io.Copy(io.Discard, server) }()
	pair := bytes.Repeat([]byte{'Z', 0, 0, 0, 5, 'I'}, 2)
	for range 50 {
		_, err := server.Write(pair)
		require.NoError(t, err)
	}
	require.NoError(t, server.Close())
	wg.Wait()
	require.EqualValues(t, 1, faults.Load())
	require.EqualValues(t, 50*len(pair), received.Load())
}
