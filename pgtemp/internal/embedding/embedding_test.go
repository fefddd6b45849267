package embedding_test

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/pgtemp/internal/embedding"
)

type beginner interface{ Begin() int }

type base struct{ n int }

func (b *base) Begin() int { return b.n }

type (
	promoted          struct{ *base }
	byValue           struct{ *base }
	byPointer         struct{ *base }
	generic[T any]    struct{ *base }
	genericPtr[T any] struct{ *base }
	passing[T any]    struct{ *base }
	loop              struct{ beginner }
)

func (byValue) Begin() int        { return 1 }
func (*byPointer) Begin() int     { return 2 }
func (generic[T]) Begin() int     { return 3 }
func (*genericPtr[T]) Begin() int { return 4 }

func TestDeclarer(t *testing.T) {
	t.Parallel()
	b := &base{}
	cycle := &loop{}
	cycle.beginner = cycle
	for name, tc := range map[string]struct {
		value    beginner
		declarer any
		depth    int
	}{
		"no embedding":              {b, base{}, 0},
		"promoted":                  {promoted{b}, base{}, 1},
		"promoted to a pointer":     {&promoted{b}, base{}, 1},
		"value receiver":            {byValue{b}, byValue{}, 0},
		"value receiver by pointer": {&byValue{b}, byValue{}, 0},
		"pointer receiver":          {&byPointer{b}, byPointer{}, 0},
		"generic":                   {generic[int]{b}, generic[int]{}, 0},
		"generic pointer receiver":  {&genericPtr[int]{b}, genericPtr[int]{}, 0},
		"promoted to a generic":     {passing[int]{b}, base{}, 1},
		"declared further in":       {struct{ byValue }{byValue{b}}, byValue{}, 1},
		"behind an interface":       {struct{ beginner }{promoted{b}}, base{}, 2},
		"behind a nil field":        {promoted{}, nil, 2},
		"embeds itself":             {cycle, nil, 32},
	} {
		t.Run(name, func(t *testing.T) {
			declarer, depth := embedding.Declarer(tc.value, embedding.Begin)
			require.Equal(t, reflect.TypeOf(tc.declarer), declarer)
			require.Equal(t, tc.depth, depth)
		})
	}
}
