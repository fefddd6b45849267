package session

import "github.com/gopgtemp/go-pgtemp/txstack"

type (
	record  = txstack.Record[*Lease]
	records = txstack.Records[*table, *Lease]
)

// txVisibility is how much of the open transaction the session can follow.
type txVisibility uint8

const (
	// watched means that every statement went through the session, so the levels are exact.
	watched txVisibility = iota
	// unwatched means that some may not have. Load tokens and the catalog take the place of the levels.
	unwatched
	// begunElsewhere means that not even its BEGIN did, so it may end and another begin unnoticed.
	begunElsewhere
)

// openTx is what has happened to tables and leases in the open transaction. It does no I/O.
type openTx struct {
	levels     txstack.Stack[*table, *Lease]
	visibility txVisibility
	// chained is set if it began as another ended, so that no statement runs between them.
	chained bool
}

func (tx *openTx) isOpen() bool    { return tx.levels.Depth() > 0 }
func (tx *openTx) isWatched() bool { return tx.visibility == watched }

func (tx *openTx) markUnwatched() {
	if !tx.isWatched() || !tx.isOpen() {
		return
	}
	tx.visibility = unwatched
	for t, r := range tx.levels.Pending() {
		if r.Changed {
			t.Data.doubt()
		}
	}
}

// end forgets the transaction, and returns what was done in it.
func (tx *openTx) end() records {
	tx.visibility = watched
	return tx.levels.End()
}

// noteDDL notes DDL of ours on a table, which a rollback would undo.
func (tx *openTx) noteDDL(t *table) { tx.note(t, false) }

// noteCreate is noteDDL for a CREATE. If the transaction has met the name before, it may
// have dropped an earlier table, which a rollback would bring back.
func (tx *openTx) noteCreate(t *table) { tx.note(t, !tx.levels.Has(t)) }

func (tx *openTx) note(t *table, isNew bool) {
	tx.levels.Note(t, record{Created: isNew, Changed: true})
	if !tx.isWatched() {
		t.Data.doubt()
	}
}

// liveLeases returns the live leases among the records.
func liveLeases(rs records) (leases []*Lease) {
	for t, r := range rs {
		if r.Lease != nil && r.Lease.isLive() && r.Lease.table() == t {
			leases = append(leases, r.Lease)
		}
	}
	return leases
}
