package orm_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/bench"
	"github.com/gopgtemp/go-pgtemp/bench/report/orm"
	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestEveryContenderGetsTheRightAnswer(t *testing.T) {
	const size = 400
	for _, c := range []bench.Case{
		orm.GORMKeys(size), orm.GORMPairs(size), orm.GORMUpsert(size), orm.GORMPreload(size), orm.GORMShort(), orm.GORMShortWrite(), orm.BunPairs(size),
		orm.EntKeys(size), orm.EntInsert(size), orm.SqlxKeys(size), orm.SqlxInsert(size), orm.Short(),
	} {
		for _, contender := range c.Contenders {
			t.Run(c.Name+"/"+contender.Name, func(t *testing.T) {
				runner, err := contender.Open(t.Context(), os.Getenv("DATABASE_URL"))
				require.NoError(t, err)
				defer runner.Close()
				_, _, err = runner.Turn(t.Context(), 1, func(done int, _ time.Duration) bool { return done == 2 })
				require.NoError(t, err)
			})
		}
	}
}
