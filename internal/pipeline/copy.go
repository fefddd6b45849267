package pipeline

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
)

// ErrSourceFailed is all that the server, and so its log, hears of why a COPY was given up.
var ErrSourceFailed = errors.New("pgtemp: the source of the rows failed")

// Copy is a COPY FROM STDIN under way. Write its data, then call Finish.
type Copy struct {
	io.Writer
	// Finish ends the data, as a failure if cause is not nil, and returns the outcome.
	Finish func(cause error) error
}

// StartCopy sends the statements as one simple query, so they can have no arguments and
// their results are not read. One of them is the COPY, whose data starts with header.
func (c *Conn) StartCopy(ctx context.Context, all []Statement, header []byte) *Copy {
	before := c.Status()
	traced, traceEnd := c.traceOwn(ctx, all)
	r, w := io.Pipe()
	result := make(chan error, 1)
	c.copying = true
	go func() {
		err := c.sendCopy(traced, all, io.MultiReader(bytes.NewReader(header), r))
		r.Close()
		result <- err
	}()
	// The server heeds no cancel request while it waits for data, and the source may be blocked.
	stopWatching := context.AfterFunc(ctx, func() { w.CloseWithError(ErrSourceFailed) })

	return &Copy{Writer: w, Finish: func(cause error) error {
		stopWatching()
		if cause != nil {
			w.CloseWithError(ErrSourceFailed)
		}
		w.Close()
		err := <-result
		c.copying = false
		traceEnd(pgconn.CommandTag{}, err)
		if err == nil {
			return cause
		}
		c.rollBackFailed(ctx, before, false)
		return copyError(err, cause)
	}}
}

// sendCopy sends the statements and the data. Pgpool-II sends a query of several statements
// to the primary alone. So through a proxy a leading BEGIN goes on its own, or a later
// SAVEPOINT would fail on the standby and end the session.
func (c *Conn) sendCopy(ctx context.Context, all []Statement, data io.Reader) error {
	if all[0].SQL == "BEGIN" && !c.direct {
		if err := c.conn.PgConn().Exec(ctx, "BEGIN").Close(); err != nil {
			return err
		}
		all = all[1:]
	}
	_, err := c.conn.PgConn().CopyFrom(ctx, data, script(all))
	return err
}

// copyError chooses between the server's error and the reason for giving up.
func copyError(err, cause error) error {
	pgErr := ServerError(err)
	gaveUp := cause != nil && !errors.Is(cause, io.ErrClosedPipe)
	switch {
	case gaveUp && pgErr.Code == pgerrcode.QueryCanceled:
		return cause
	case strings.Contains(pgErr.Where, "COPY"):
		return fmt.Errorf("%w (%s)", err, pgErr.Where) // the row and the column
	}
	return err
}
