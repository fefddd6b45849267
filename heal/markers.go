// Package heal turns server errors into markers: names of temp tables that have
// died behind the pool's back. It does no I/O.
//
// An error often arrives inside an aborted transaction, where nothing can be sent.
// So the name is only marked, and the caller acts on the markers before its next
// hand-out. Whatever killed one table has usually killed the rest, so a marker
// also opens an incident: the caller should check every table, once.
package heal

// Markers holds the dead names of one connection. The zero value is ready to use.
// It belongs to the goroutine that uses the connection.
type Markers struct {
	dead     map[string]struct{}
	incident bool
}

// Mark records dead names and opens an incident.
func (m *Markers) Mark(names ...string) {
	if m.dead == nil {
		m.dead = make(map[string]struct{})
	}
	for _, name := range names {
		m.dead[name] = struct{}{}
	}
	m.incident = true
}

// Marked reports whether the name is known to be dead.
func (m *Markers) Marked(name string) bool {
	_, dead := m.dead[name]
	return dead
}

// Clear removes a marker, once the name has left the pool or its table exists again.
func (m *Markers) Clear(name string) { delete(m.dead, name) }

// Incident reports whether a death has cast doubt on every table.
func (m *Markers) Incident() bool { return m.incident }

// Resolve closes the incident after a check of every table. It stays open while
// any marker is left, such as one that arrived during the check.
func (m *Markers) Resolve() { m.incident = len(m.dead) > 0 }

// Reset forgets everything, for a connection that has a new backend.
func (m *Markers) Reset() { *m = Markers{} }
