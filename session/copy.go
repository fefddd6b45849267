package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"sync"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// size is an amount of encoded rows.
type size struct{ rows, bytes int }

// small is the most that a load sends as array parameters.
var small = size{pool.SmallRows, 1 << 20}

// arrayValues is the number of values past which a slice goes quicker by COPY. Wide rows get there first.
const arrayValues = 2 * pool.SmallRows

// copyChunk leaves room for a last row within the 64 kB that pgconn sends at a time.
const copyChunk = 56 << 10

var (
	buffers = sync.Pool{New: func() any { return new(rowenc.Buffer) }}

	// errOverflow stops a feed whose caller will start again by other means.
	errOverflow = errors.New("pgtemp: too much for array parameters")
	// errSourceFailed is all that the server, and so its log, hears of the cause.
	errSourceFailed = errors.New("pgtemp: the source of the rows failed")
)

func overflow() (flight, error) { return flight{}, errOverflow }

func recycle(buf *rowenc.Buffer) {
	buf.Reset()
	buffers.Put(buf)
}

// feed encodes rows into buf. If they fit the limit, they stay there for the caller
// to send. Otherwise open gives a flight with a COPY in it, and they stream into that.
// The source runs on this goroutine, so its panics reach its owner.
func (s *Session) feed(
	ctx context.Context, rows *rowenc.Source, enc *rowenc.Encoder, buf *rowenc.Buffer, limit size, open func() (flight, error),
) (copied size, err error) {
	var w *copier
	defer func() {
		if w != nil {
			_ = w.finish(errSourceFailed) // the source panicked
		}
	}()
	flush := func() error {
		copied.bytes += len(buf.Data)
		_, err := w.Write(enc.Drain(buf))
		return err
	}
	buf.Reset()
	err = rows.Each(func(row reflect.Value) error {
		if err := cmp.Or(ctx.Err(), enc.Append(buf, row)); err != nil {
			return err
		}
		if w == nil && (buf.Rows > limit.rows || len(buf.Data) > limit.bytes) {
			f, err := open()
			if err == nil {
				err = s.unguard(ctx, &f)
			}
			if err != nil {
				return err
			}
			w = s.startCopy(ctx, f, enc.CopyHeader())
		}
		if w != nil && len(buf.Data) >= copyChunk {
			return flush()
		}
		return nil
	})
	if w == nil {
		return size{}, err
	}
	if err == nil && buf.Rows > 0 {
		err = flush()
	}
	copied.rows = buf.Total
	finish := w.finish
	w = nil
	return copied, finish(err)
}

// copier is the data of a COPY in progress.
type copier struct {
	io.Writer
	// finish ends the data, as a failure if cause is not nil, and returns the outcome.
	finish func(cause error) error
}

// startCopy sends a flight as one simple query, so its steps can have no arguments
// and their results are not read.
func (s *Session) startCopy(ctx context.Context, f flight, header []byte) *copier {
	status := s.status()
	all, guarded := f.lineUp(status)
	sql := script(all)
	if s.tracer != nil {
		ctx = s.tracer.TraceQueryStart(ctx, s.conn, pgx.TraceQueryStartData{SQL: sql})
	}
	r, w := io.Pipe()
	result := make(chan error, 1)
	s.streaming = true
	go func() {
		err := s.sendCopyScript(ctx, sql, io.MultiReader(strings.NewReader(string(header)), r))
		r.Close()
		result <- err
	}()
	// The server heeds no cancel request while it waits for data, and the source may be blocked.
	stop := context.AfterFunc(ctx, func() { w.CloseWithError(errSourceFailed) })
	return &copier{w, func(cause error) error {
		stop()
		if cause != nil {
			w.CloseWithError(errSourceFailed)
		}
		w.Close()
		err := <-result
		s.streaming = false
		if s.tracer != nil {
			s.tracer.TraceQueryEnd(ctx, s.conn, pgx.TraceQueryEndData{Err: err})
		}
		if err == nil {
			return cause
		}
		pgErr := serverError(err)
		inCopy := strings.Contains(pgErr.Where, "COPY")
		s.regroup(ctx, status, guarded > 0 && !inCopy && pgErr.Code != pgerrcode.QueryCanceled)
		if inCopy {
			err = fmt.Errorf("%w (%s)", err, pgErr.Where) // the row and the column
		}
		if err = s.observe(ctx, err); cause != nil && !errors.Is(cause, io.ErrClosedPipe) && pgErr.Code == pgerrcode.QueryCanceled {
			return cause
		}
		return err
	}}
}
