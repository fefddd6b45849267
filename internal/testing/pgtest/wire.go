package pgtest

import (
	"context"
	"encoding/binary"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"go.uber.org/atomic"
)

// Wire sits between pgx and the server, on every connection made from a config.
type Wire struct {
	// Delay is added to each round trip. Set it before connecting.
	Delay time.Duration

	trips atomic.Int64

	mu        sync.Mutex // guards the armed fault
	countdown int
	fault     func(net.Conn)
}

// Attach puts the wire into the config, above TLS so that it sees messages.
func (w *Wire) Attach(config *pgconn.Config) {
	config.AfterNetConnect = func(_ context.Context, _ *pgconn.Config, conn net.Conn) (net.Conn, error) {
		return &tap{Conn: conn, wire: w, sent: framer{header: []byte{0}}}, nil
	}
}

// Trips counts the round trips in fn: the times an answer follows a request.
func (w *Wire) Trips(fn func()) int {
	before := w.trips.Load()
	fn()
	return int(w.trips.Load() - before)
}

// Arm calls fault just before the nth protocol message from now, counting both
// directions from zero. Earlier messages are delivered first.
func (w *Wire) Arm(n int, fault func(net.Conn)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.countdown, w.fault = n, fault
}

// Disarm reports whether the fault struck, and keeps it from striking later.
func (w *Wire) Disarm() (struck bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	struck, w.fault = w.fault == nil, nil
	return struck
}

// scan follows the messages in p and returns the fault that is due, with its offset.
func (w *Wire) scan(f *framer, p []byte) (offset int, fault func(net.Conn)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for offset < len(p) {
		if f.between() && w.fault != nil {
			w.countdown--
			if w.countdown < 0 {
				fault, w.fault = w.fault, nil
				return offset, fault
			}
		}
		offset += f.consume(p[offset:])
	}
	return offset, nil
}

// framer finds message boundaries: a type byte, then a length that counts itself.
// The start-up message has no type byte, so the sending side begins with a dummy.
type framer struct {
	header []byte
	body   int
}

func (f *framer) between() bool { return len(f.header) == 0 && f.body == 0 }

func (f *framer) consume(p []byte) int {
	if f.body > 0 {
		n := min(f.body, len(p))
		f.body -= n
		return n
	}
	n := min(5-len(f.header), len(p))
	f.header = append(f.header, p[:n]...)
	if len(f.header) == 5 {
		f.body, f.header = int(binary.BigEndian.Uint32(f.header[1:]))-4, f.header[:0]
	}
	return n
}

// tap is safe for concurrent use, as a net.Conn must be: when a COPY is cut, pgconn
// drains the line while another of its goroutines is still reading.
type tap struct {
	net.Conn
	wire  *Wire
	asked atomic.Bool // a request has no answer yet

	writing sync.Mutex
	sent    framer

	reading  sync.Mutex
	received framer
	held     []byte // received, but behind a fault
	due      func(net.Conn)
}

func (t *tap) Write(p []byte) (int, error) {
	t.writing.Lock()
	defer t.writing.Unlock()
	return t.write(p)
}

func (t *tap) Read(p []byte) (int, error) {
	t.reading.Lock()
	defer t.reading.Unlock()
	return t.read(p)
}

func (t *tap) write(p []byte) (int, error) {
	t.asked.Store(true)
	offset, fault := t.wire.scan(&t.sent, p)
	n, err := t.Conn.Write(p[:offset])
	if fault == nil || err != nil {
		return n, err
	}
	fault(t.Conn)
	rest, err := t.write(p[offset:])
	return n + rest, err
}

func (t *tap) read(p []byte) (n int, err error) {
	if t.due != nil {
		t.due(t.Conn)
		t.due = nil
		if _, err := t.Conn.Write(nil); err != nil {
			return 0, err // the fault cut the line, so what was held never arrives
		}
	}
	if len(t.held) > 0 {
		n = copy(p, t.held)
		t.held = t.held[n:]
	} else if n, err = t.Conn.Read(p); n > 0 && t.asked.Swap(false) {
		t.wire.trips.Inc()
		// Sleeping overshoots a millisecond by too much.
		for until := time.Now().Add(t.wire.Delay); time.Now().Before(until); {
			continue
		}
	}
	offset, fault := t.wire.scan(&t.received, p[:n])
	if fault != nil {
		t.held, t.due = slices.Concat(p[offset:n], t.held), fault
		if offset == 0 {
			return t.read(p)
		}
	}
	return offset, err
}
