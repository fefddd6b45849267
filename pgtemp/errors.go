package pgtemp

import (
	"github.com/gopgtemp/go-pgtemp/internal/bulk"
	"github.com/gopgtemp/go-pgtemp/pool"
	"github.com/gopgtemp/go-pgtemp/session"
)

// Test for these with errors.Is. An error from the server stays in the chain, for errors.As.
var (
	// ErrReleased means that a lease was used after its release. Nothing was sent.
	ErrReleased = pool.ErrReleased
	// ErrLost means that a lease's rows are gone. A [*LostError] says why.
	ErrLost = pool.ErrLost
	// ErrTooManyLeases means that the connection has reached [MaxLeases].
	ErrTooManyLeases = pool.ErrTooManyLeases
	// ErrNameTaken means that the name given to [Named] belongs to another relation,
	// another shape or a live lease.
	ErrNameTaken = pool.ErrNameTaken
	// ErrUnavailable means that no table can be made here: in a read-only transaction,
	// on a hot standby, without the TEMP privilege, or outside a transaction behind a pooler.
	ErrUnavailable = session.ErrUnavailable
	// ErrRepeatedKey means that the input of an upsert had a key twice. Nothing was written.
	ErrRepeatedKey = bulk.ErrRepeatedKey
	// ErrCannotRestart means that [Conn.Restart] found something that cannot move.
	ErrCannotRestart = session.ErrCannotRestart
)

// LostError is the error of a lease whose rows are gone. It matches ErrLost. Find it with errors.As.
type LostError struct {
	Table string
	Owner string
	Site  string // file and line of the call that took the lease
	Cause Cause
	// InTransaction is set if a transaction was open at the loss.
	InTransaction bool
	// History is up to eight of the latest events of the table and the connection, oldest first.
	History []Event
	// Err is the error that showed the loss, if one did.
	Err error
}

func (e *LostError) Error() string { return (*session.LostError)(e).Error() }

// Is matches ErrLost.
func (e *LostError) Is(target error) bool { return target == ErrLost }

func (e *LostError) Unwrap() error { return e.Err }

// Cause is what took a lease's rows away.
type Cause = session.Cause

// The causes of a loss.
const (
	CauseRollback = session.CauseRollback // a rollback undid the load
	CauseDrop     = session.CauseDrop     // DROP or DISCARD removed the table
	CauseRestart  = session.CauseRestart  // Restart found the old backend dead
	CauseDead     = session.CauseDead     // the connection failed
	CauseClosed   = session.CauseClosed   // the connection was closed
	CauseTxEnd    = session.CauseTxEnd    // its transaction ended behind a pooler, or inside a callback
	CauseLoad     = session.CauseLoad     // its rows were to go with the next statement, and that failed
	CauseRefill   = session.CauseRefill   // its Refill failed
)
