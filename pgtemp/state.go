package pgtemp

import (
	"context"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/session"
)

// connState is what all the wrappers of one pgx connection share, besides its session.
type connState struct {
	conn       *pgx.Conn
	savepoints int
	// objects holds the transaction behind LargeObjects, once that has been called.
	objects pgx.BatchResults
}

const stateKey = "github.com/gopgtemp/go-pgtemp/pgtemp"

func stateOf(s *session.Session) *connState {
	data := s.Conn().PgConn().CustomData()
	state, ok := data[stateKey].(*connState)
	if !ok {
		state = &connState{conn: s.Conn()}
		data[stateKey] = state
	}
	return state
}

// newSavepoint returns a name that no other savepoint of ours on the connection has.
func (c *connState) newSavepoint() string {
	c.savepoints++
	return "pgtemp_" + strconv.Itoa(c.savepoints)
}

// largeObjects returns what only a transaction of pgx's own can make. pgx gives one out
// for a batch that is marked as beginning it, and sends nothing if the batch is empty.
func (c *connState) largeObjects() pgx.LargeObjects {
	if c.objects == nil {
		batch := beginBatch(pgx.TxOptions{})
		batch.QueuedQueries = nil
		c.objects = c.conn.SendBatch(context.Background(), batch)
	}
	return c.objects.Tx().LargeObjects()
}

// closeLargeObjects makes those of a transaction that has ended return pgx.ErrTxClosed.
func (c *connState) closeLargeObjects() {
	if c.objects != nil && c.conn.PgConn().TxStatus() == txIdle {
		_ = c.objects.Close() // an empty batch cannot fail
		c.objects = nil
	}
}

// endBorrowing comes before the connection goes back to its pool.
func (c *connState) endBorrowing() {
	c.closeLargeObjects()
}
