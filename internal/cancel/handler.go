package cancel

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// These times count from the end of the context, and only while pgx waits for the server.
const (
	// Grace is how long a statement may go on before its connection is given up.
	Grace = 5 * time.Second
	// firstRequest lets a short statement finish with no request, and a long one reach the
	// backend. An idle backend drops a request without a sign.
	firstRequest = 30 * time.Millisecond
	// resendInterval is long because behind a proxy a second request costs the connection:
	// a statement fails only once, so only one request can be seen to arrive.
	resendInterval = 2 * time.Second
	pollInterval   = 10 * time.Millisecond
)

// handler is a connection's ctxwatch.Handler. pgx calls its two methods in turn, never at once.
type handler struct {
	conn   *pgconn.PgConn
	socket *socket
	direct bool // no proxy stands between us and the server

	cancelled atomic.Bool // the server has reported a cancel since the context ended
	stop      chan struct{}
	outcome   chan requests
}

// requests counts the cancel requests for one statement.
type requests struct {
	sent   int
	hungUp int // of those, the ones whose connection the other side closed
}

// HandleCancel is called when the context ends.
func (h *handler) HandleCancel(ctx context.Context) {
	h.cancelled.Store(false)
	h.socket.used.Store(false)
	h.stop = make(chan struct{})
	h.outcome = make(chan requests, 1)
	if ctx.Value(noStatementKey{}) != nil {
		h.setDeadline(time.Now())
		h.outcome <- requests{}
		return
	}
	go func() { h.outcome <- h.cancelUntilStopped(context.WithoutCancel(ctx)) }()
}

// HandleUnwatchAfterCancel is called when pgx has finished with the statement.
func (h *handler) HandleUnwatchAfterCancel() {
	close(h.stop)
	// This waits for the hang-up even if the statement has failed: Pgpool-II passes a request
	// to its nodes one after another, and hangs up after the last.
	r := <-h.outcome
	if h.conn.IsClosed() {
		return
	}
	if h.allArrived(r) {
		h.setDeadline(time.Time{})
		return
	}
	// With any other context, Close would wait for the lock of the watcher that called us.
	h.setDeadline(time.Now().Add(time.Second))
	h.conn.Close(context.Background())
}

// allArrived reports whether none of the requests can still be on its way.
func (h *handler) allArrived(r requests) bool {
	switch {
	case r.sent == 0:
		return true
	case r.sent == 1 && h.cancelled.Load():
		return true
	default:
		return h.direct && r.hungUp == r.sent
	}
}

// cancelUntilStopped sends requests until the statement ends or Grace has passed.
func (h *handler) cancelUntilStopped(ctx context.Context) requests {
	var r requests
	var waited time.Duration
	due := firstRequest
	for {
		select {
		case <-h.stop:
			return r
		case <-time.After(pollInterval):
		}
		if !h.socket.busy() {
			continue
		}
		waited += pollInterval
		if waited >= Grace {
			h.setDeadline(time.Now())
			return r
		}
		if waited >= due {
			start := time.Now()
			h.send(ctx, &r)
			waited += time.Since(start)
			due = waited + resendInterval
		}
	}
}

// send sends one request, waits for the other side to hang up, and counts it in r.
func (h *handler) send(ctx context.Context, r *requests) {
	ctx, cancel := context.WithTimeout(ctx, Grace)
	defer cancel()
	if err := h.conn.CancelRequest(ctx); err != nil {
		return // pgx fails only if it could not write the request
	}
	r.sent++
	if ctx.Err() == nil {
		r.hungUp++
	}
}

func (h *handler) setDeadline(deadline time.Time) {
	_ = h.socket.SetDeadline(deadline) // fails only on a closed socket
}

// causedByRequest tells the error of a cancel request from the others with its code,
// query_canceled: a COPY that the client failed, a RAISE, and statement_timeout.
func causedByRequest(err *pgconn.PgError) bool {
	return err.Code == "57014" && err.Routine == "ProcessInterrupts" && !strings.Contains(err.Message, "statement timeout")
}
