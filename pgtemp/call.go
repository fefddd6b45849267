package pgtemp

import (
	"context"

	"github.com/gopgtemp/go-pgtemp/internal/cancel"
	"github.com/gopgtemp/go-pgtemp/session"
)

// call takes one statement or batch of the user's through the session: it is checked
// before it is sent, and its outcome is reported afterwards.
type call struct {
	ctx  context.Context
	s    *session.Session
	st   session.Statement
	done bool
	err  error
}

// start is open and Add for a single statement. If it fails, the call is done.
func (k *call) start(ctx context.Context, c *Conn, sql string, args []any) (text string, err error) {
	err = k.open(ctx, c)
	if err == nil {
		text, err = k.st.Add(sql, args)
	}
	if err != nil {
		k.done = true
		k.err = err
	}
	return text, err
}

func (k *call) open(ctx context.Context, c *Conn) error {
	k.ctx = ctx
	k.s = c.s
	if err := c.check(); err != nil {
		return err
	}
	return c.s.Start(ctx, &k.st, c.via)
}

// resume comes before reading more of the results. After Connect, pgx goes on giving rows
// when their context has ended, so resume returns that error.
func (k *call) resume() error {
	if k.done || k.ctx.Err() == nil || !cancel.Installed(k.s.Conn()) {
		return nil
	}
	return markTimeout(k.ctx, k.ctx.Err())
}

// observe reports an error that does not end the call, and returns it for the user.
func (k *call) observe(err error) error { return markTimeout(k.ctx, k.st.Observe(err)) }

// finish reports the outcome, once, and returns the error for the user.
func (k *call) finish(err error) error {
	if !k.done {
		k.done = true
		k.err = markTimeout(k.ctx, k.st.Finish(err))
	}
	return k.err
}
