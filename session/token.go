package session

import (
	"context"
	"crypto/rand"
	"strconv"

	"go.uber.org/atomic"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
)

// A load inside a transaction writes a token to a custom setting that belongs to its table.
// Settings roll back with the transaction. So where we could not watch it, the setting
// tells whether the load still stands.

// tokenSettings hands out the names of those settings. A backend never frees a custom
// setting, which is why they are reused.
type tokenSettings struct {
	made   int
	unused []string
}

// assign gives a table a setting, unless it has one.
func (s *tokenSettings) assign(t *table) {
	switch last := len(s.unused) - 1; {
	case t.Data.tokenSetting != "":
	case last >= 0:
		t.Data.tokenSetting = s.unused[last]
		s.unused = s.unused[:last]
	default:
		s.made++
		t.Data.tokenSetting = "pgtemp.token" + strconv.Itoa(s.made)
	}
}

func (s *tokenSettings) free(t *table) {
	if t.Data.tokenSetting != "" {
		s.unused = append(s.unused, t.Data.tokenSetting)
	}
}

var (
	// Behind a pooler, a setting may hold a token from another process.
	tokenPrefix = rand.Text()[:12]
	lastToken   atomic.Uint64
)

func newLoadToken() string { return tokenPrefix + strconv.FormatUint(lastToken.Inc(), 36) }

// checkToken marks the lease lost if its token was rolled back.
func (tr *tracker) checkToken(l *Lease, onServer string) {
	if l.loadToken != "" && l.loadToken != onServer {
		tr.registry.lose(l, CauseRollback, nil)
	}
}

// readToken returns the statement that checks a lease's token.
func (tr *tracker) readToken(l *Lease) pipeline.Statement {
	var onServer string
	return pipeline.Statement{
		SQL:  "SELECT coalesce(current_setting($1, true), '')",
		Args: pipeline.Text(l.table().Data.tokenSetting),
		Scan: []any{&onServer},
		Row:  func() { tr.checkToken(l, onServer) },
	}
}

const tokenStands pipeline.Assertion = "pgtemp: a rollback has undone the load"

var assertTokenSQL = "SELECT " + tokenStands.SQL("current_setting($1, true) = $2")

// assertToken returns a statement that fails if the lease's token was rolled back.
func assertToken(l *Lease) pipeline.Statement {
	return pipeline.Statement{SQL: assertTokenSQL, Args: pipeline.Text(l.table().Data.tokenSetting, l.loadToken), Prepare: true}
}

// checkTokens loses each lease whose load has been rolled back, or all if the server cannot say.
func (tr *tracker) checkTokens(ctx context.Context, leases ...*Lease) {
	var batch pipeline.Batch
	for _, l := range leases {
		if l.loadToken != "" && l.isLive() {
			batch.Guarded = append(batch.Guarded, tr.readToken(l))
		}
	}
	if len(batch.Guarded) == 0 {
		return
	}
	ctx, cancel := pipeline.Detach(ctx)
	defer cancel()
	if err := tr.registry.send(ctx, batch); err != nil {
		for _, l := range leases {
			tr.registry.lose(l, CauseRollback, err)
		}
	}
}
