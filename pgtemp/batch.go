package pgtemp

import (
	"cmp"
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gopgtemp/go-pgtemp/session"
)

// SendBatch is pgx's SendBatch. If any statement names a lease that has ended, none is sent.
func (c *Conn) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	br := &batchResults{conn: c, unread: b.Len()}
	if err := br.open(ctx, c); err != nil {
		return pgx.FailedBatchResults(b, err)
	}
	sent, err := br.st.AddBatch(b)
	if err != nil {
		return pgx.FailedBatchResults(b, err)
	}
	br.BatchResults = br.st.Sender().SendBatch(ctx, sent)
	return br
}

type batchResults struct {
	pgx.BatchResults
	call
	conn   *Conn
	tx     *tx // the one that the batch began, once asked for
	unread int // negative once the caller has read past the end
	closed bool
}

func (br *batchResults) Exec() (pgconn.CommandTag, error) {
	br.unread--
	tag, err := br.BatchResults.Exec()
	return tag, batchItem{br}.finish(err)
}

func (br *batchResults) Query() (pgx.Rows, error) {
	br.unread--
	inner, err := br.BatchResults.Query()
	r := &rows{Rows: inner, owner: batchItem{br}}
	if err != nil {
		r.Close()
	}
	return r, r.err
}

func (br *batchResults) QueryRow() pgx.Row {
	br.unread--
	return batchRow{br.BatchResults.QueryRow(), batchItem{br}}
}

func (br *batchResults) Close() error {
	_ = br.resume() // the rest must be read in any case
	closeErr := br.BatchResults.Close()
	err := cmp.Or(br.finish(closeErr), closeErr)
	if !br.closed && br.Tx() != nil && br.conn.idle() {
		br.tx.closed = true // or its statements would each commit on their own
	}
	br.closed = true
	return err
}

// Tx wraps the transaction of a batch that began one.
func (br *batchResults) Tx() pgx.Tx {
	inner := br.BatchResults.Tx()
	if inner == nil {
		return nil
	}
	if br.tx == nil {
		br.tx = br.conn.begunTx(func(ctx context.Context) error {
			// Only pgx's transaction knows the batch's CommitQuery.
			return br.conn.run(ctx, "commit", nil, func(session.Sender, string) error { return inner.Commit(ctx) })
		})
	}
	return br.tx
}

// batchItem passes on the error of one statement in a batch.
type batchItem struct{ batch *batchResults }

func (i batchItem) resume() error { return i.batch.resume() }

func (i batchItem) finish(err error) error {
	if err == nil {
		return nil
	}
	br := i.batch
	if !br.done && br.conn.pgConn().IsBusy() {
		return br.observe(err)
	}
	// pgx has ended the batch. The connection may be used before a deferred Close.
	outcome := err
	if !br.done && i.onlyReadPastEnd(err) {
		outcome = nil
	}
	return cmp.Or(br.finish(outcome), err)
}

// onlyReadPastEnd reports whether err says no more than that there is no further result.
func (i batchItem) onlyReadPastEnd(err error) bool {
	var serverErr *pgconn.PgError
	return i.batch.unread < 0 && !errors.As(err, &serverErr) && !i.batch.conn.IsClosed()
}

type batchRow struct {
	inner pgx.Row
	item  batchItem
}

func (r batchRow) Scan(dest ...any) error { return r.item.finish(r.inner.Scan(dest...)) }
