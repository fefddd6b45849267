package rowset_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/rowset"
)

func TestAFieldThatIsOnlyNamedLikeEntsEdgesIsAColumn(t *testing.T) {
	type node struct {
		ID    int64
		Edges struct{ Children []*node }
	}
	columns, err := rowset.Slice([]node{}).Columns()
	require.NoError(t, err)
	require.Len(t, columns, 2)
	require.Equal(t, "edges", columns[1].Name)
}
