package natslog

import "time"

// PutOffChecks keeps the sessions that a log listens to from their regular checks.
func PutOffChecks(l *Log) {
	l.ear.mu.Lock()
	defer l.ear.mu.Unlock()
	for _, s := range l.ear.sessions {
		s.due = time.Now().Add(time.Hour)
	}
}
