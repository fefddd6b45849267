package bulk

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/rowset"
	"github.com/gopgtemp/go-pgtemp/session"
)

// named puts the verb and the table in front of an error.
func (w *write) named(err error) error {
	return &writeError{verb: w.spec.Verb, table: pgx.Identifier(w.spec.Table).Sanitize(), err: err}
}

func isRepeat(err error) bool {
	return allDifferent.Failed(err) || pipeline.ServerError(err).Code == pgerrcode.CardinalityViolation
}

var ordinalInMessage = regexp.MustCompile(string(inScope) + `(\d+)`)

// explain turns the failure of an assertion into words. The server's error is only that of a cast, so it is dropped.
func explain(err error) error {
	switch {
	case inScope.Failed(err):
		ordinal := strings.TrimPrefix(ordinalInMessage.FindString(err.Error()), string(inScope))
		return fmt.Errorf("%w: row %s fails the condition of Within or of the key's index, or has the key of a stored row that does", ErrOutsideScope, ordinal)
	case allFound.Failed(err):
		return errNotFound
	case keysKept.Failed(err):
		return errKeyChanged
	case noCascade.Failed(err):
		return errCascade
	case noneInChild.Failed(err):
		return errKeyInChild
	case allFinite.Failed(err):
		return errors.New(string(allFinite))
	case ourTurn.Failed(err):
		return &pgconn.PgError{Severity: "ERROR", Code: pgerrcode.SerializationFailure, Message: string(ourTurn) + "; run this one again"}
	case pipeline.ServerError(err).Code == pgerrcode.AmbiguousColumn:
		return fmt.Errorf("%w; in Set, Where and Within, write t.column for the stored row and excluded.column for the input row", err)
	case pipeline.ServerError(err).Code == pgerrcode.InvalidColumnReference:
		return fmt.Errorf("the key needs a unique index on its columns: %w", err)
	}
	return err
}

const scanned pipeline.Assertion = "pgtemp: the values of Returning could not be read"

// abort makes the transaction fail, as it would have if the server had found the fault.
func (w *write) abort(ctx context.Context, cause error) error {
	if w.conn.Status() == pipeline.Idle {
		return fmt.Errorf("the rows were written, but %w", cause)
	}
	ctx, cancel := pipeline.Detach(ctx)
	defer cancel()
	_ = w.conn.Send(ctx, pipeline.Batch{Body: pipeline.Statements("SELECT " + scanned.SQL("false"))}) // it is meant to fail
	return cause
}

// locate finds the row and the column of a value that the server has refused. Only COPY names
// them, so it copies the rows to a table with the target's own types. If it cannot, it returns err.
func (w *write) locate(ctx context.Context, err error) error {
	refusal := pipeline.ServerError(err)
	isDomainsFault := pgerrcode.IsIntegrityConstraintViolation(refusal.Code) && refusal.DataTypeName != ""
	isValuesFault := pgerrcode.IsDataException(refusal.Code) && !catalog.Unchanged.Failed(err) || isDomainsFault
	canCopy := w.reader != nil && w.plan == w.reader.plan && w.rows.Len() > 0 && w.conn.Status() == pipeline.Idle
	if !isValuesFault || !canCopy || strings.Contains(refusal.Where, "COPY") {
		return err
	}
	declared := rowset.Edit(w.reader, func(columns []rowset.Column) error {
		for i := range columns {
			c := w.plan.column(columns[i].Name)
			if c != nil && (c.inserted || c.updated) && !c.zeroIsOmitted {
				columns[i].Type = w.plan.types[c.Name].Name
			}
		}
		return nil
	})
	copyErr := w.withRelation(ctx, session.RelationRequest{Rows: declared}, false, func(*session.Relation) error { return nil })
	if pipeline.ServerError(copyErr).Code == refusal.Code {
		return copyErr
	}
	return err
}
