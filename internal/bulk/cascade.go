package bulk

import (
	"errors"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
)

// A foreign key cascades once the statement has ended, so only the next can see what it did.
// A sync notes the server's count of deletions as it ends, and the next statement compares it.
const (
	// deletionsSetting is empty if the sync has removed nothing.
	deletionsSetting = "pgtemp.deletions"

	noCascade pipeline.Assertion = "pgtemp: a deletion has cascaded"
)

var errCascade = errors.New("deleting the missing rows would, by ON DELETE CASCADE or a trigger, also delete a row of this table " +
	"that the feed has or that is outside the scope; give that row another parent, or delete it first")

// checksCascade reports whether the write must delete no rows of its table but those that it has chosen.
func (p *plan) checksCascade() bool { return p.spec.Verb == Sync && p.mark == nil && p.table.Stored }

// countRemoved returns the number of rows that a sync has removed. It must be evaluated after every write.
func (s *statement) countRemoved() string {
	if !s.checksCascade() {
		return "(SELECT count(*) FROM pgtemp_removed)"
	}
	note := setTo(deletionsSetting, "CASE WHEN count(*) > 0 THEN "+s.table.Deletions()+"::text ELSE '' END")
	return "(SELECT CASE WHEN " + note + " THEN count(*) END FROM pgtemp_removed)"
}

// cascadeCheckSQL fails if rows of the table have been deleted since countRemoved.
func (p *plan) cascadeCheckSQL() string {
	noted := setting(deletionsSetting)
	return "SELECT " + noCascade.SQL(noted+" = '' OR "+noted+" = "+p.table.Deletions()+"::text")
}
