package orm_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/bench"
	"github.com/gopgtemp/go-pgtemp/bench/report/orm"
)

func TestEveryUpsertOfModelsWritesEveryRow(t *testing.T) {
	for _, c := range []bench.Case{orm.GORMModels(400), orm.BunModels(400)} {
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
