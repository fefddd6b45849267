package pgtemp

import (
	"cmp"
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// SendBatch is pgx's SendBatch. If any statement names a lease that has ended, none is sent.
func (c *Conn) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	br := &batchResults{conn: c}
	if err := br.open(ctx, c); err != nil {
		return pgx.FailedBatchResults(b, err)
	}
	// The caller's batch keeps its stamps, so that sending it again is checked again.
	sent := b
	for i, query := range b.QueuedQueries {
		text, err := c.s.Add(ctx, &br.st, query.SQL, query.Arguments)
		if err != nil {
			return pgx.FailedBatchResults(b, err)
		}
		if text == query.SQL {
			continue
		}
		if sent == b {
			clone := *b
			clone.QueuedQueries = slices.Clone(b.QueuedQueries)
			sent = &clone
		}
		sent.QueuedQueries[i] = &pgx.QueuedQuery{SQL: text, Arguments: query.Arguments, Fn: query.Fn}
	}
	br.BatchResults = c.s.Conn().SendBatch(ctx, sent)
	return br
}

type batchResults struct {
	pgx.BatchResults
	call
	conn   *Conn
	tx     pgx.Tx
	closed bool
}

// item passes on the errors of one statement in a batch.
type item struct{ batch *batchResults }

func (i item) finish(err error) error {
	switch br := i.batch; {
	case err == nil:
		return nil
	case br.done || !br.s.Conn().PgConn().IsBusy():
		// pgx has ended the batch. The connection may be used before a deferred Close.
		return cmp.Or(br.finish(err), err)
	default:
		return br.s.Observe(br.ctx, &br.st, err)
	}
}

func (i item) resume() error { return i.batch.resume() }

func (br *batchResults) Exec() (pgconn.CommandTag, error) {
	tag, err := br.BatchResults.Exec()
	return tag, item{br}.finish(err)
}

func (br *batchResults) Query() (pgx.Rows, error) {
	inner, err := br.BatchResults.Query()
	r := &rows{Rows: inner, ender: item{br}}
	if err != nil {
		r.Close()
	}
	return r, r.err
}

func (br *batchResults) QueryRow() pgx.Row { return batchRow{br.BatchResults.QueryRow(), item{br}} }

type batchRow struct {
	inner pgx.Row
	item  item
}

func (r batchRow) Scan(dest ...any) error { return r.item.finish(r.inner.Scan(dest...)) }

func (br *batchResults) Close() error {
	_ = br.resume() // the rest must be read in any case
	first := !br.closed
	br.closed = true
	err := br.finish(br.BatchResults.Close())
	if began, ok := br.Tx().(*tx); ok && first && br.s.Conn().PgConn().TxStatus() == 'I' {
		began.closed = true // or its statements would each commit on their own
	}
	return err
}

// Tx wraps the transaction of a batch that began one.
func (br *batchResults) Tx() pgx.Tx {
	if inner := br.BatchResults.Tx(); inner != nil && br.tx == nil {
		br.tx = newTx(br.conn, inner, func(ctx context.Context) error {
			// Only pgx's transaction knows the batch's CommitQuery.
			return br.s.Run(ctx, "COMMIT", nil, func(string) error { return inner.Commit(ctx) })
		})
	}
	return br.tx
}
