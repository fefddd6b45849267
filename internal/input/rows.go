package input

import (
	"github.com/gopgtemp/go-pgtemp/pool"
	"github.com/gopgtemp/go-pgtemp/rowset"
)

// Rows is an input: rows that a statement reads as a relation.
type Rows struct {
	source rowset.Source
	label  string
	err    error
}

// NewRows returns an input. The label names the owner of any table. An error fails the statement.
func NewRows(source rowset.Source, label string, err error) Rows { return Rows{source, label, err} }

func (r Rows) owner(statement pool.Owner) pool.Owner {
	if r.label != "" {
		statement.Label = r.label
	}
	return statement
}

// Split takes the arguments of type O out of a statement's arguments.
func Split[O any](args []any) (options []O, rest []any) {
	rest = make([]any, 0, len(args))
	for _, arg := range args {
		option, isOption := arg.(O)
		if isOption {
			options = append(options, option)
		} else {
			rest = append(rest, arg)
		}
	}
	return options, rest
}
