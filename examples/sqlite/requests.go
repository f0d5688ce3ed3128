package main

import (
	"context"
	"database/sql"
	"errors"

	_ "modernc.org/sqlite"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/projections"
)

const schema = `
CREATE TABLE IF NOT EXISTS requests (
	session TEXT, version INTEGER, id TEXT, title TEXT, outcome TEXT,
	PRIMARY KEY (session, version));
CREATE TABLE IF NOT EXISTS cursors (projection TEXT PRIMARY KEY, cursor TEXT);`

// requests is a table of every request and its outcome. Its cursor is in the same
// database, so the two cannot part.
type requests struct{ db *sql.DB }

var _ projections.CursorKeeper = requests{}

func openRequests(ctx context.Context, file string) (requests, error) {
	// With secure_delete, the text of an erased session does not stay in free pages.
	db, err := sql.Open("sqlite", file+"?_pragma=secure_delete(on)&_pragma=busy_timeout(5000)")
	if err != nil {
		return requests{}, err
	}
	if _, err := db.ExecContext(ctx, schema); err != nil {
		return requests{}, errors.Join(err, db.Close())
	}
	return requests{db}, nil
}

func (requests) Name() string { return "requests.1" }

func (r requests) LoadCursor(ctx context.Context) (eventlog.Cursor, error) {
	var text string
	err := r.db.QueryRowContext(ctx, `SELECT cursor FROM cursors WHERE projection = ?`, r.Name()).Scan(&text)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return eventlog.Cursor{}, err
	}
	return eventlog.ParseCursor(text)
}

func (r requests) Reset(ctx context.Context) error {
	return r.change(ctx, eventlog.Cursor{}, `DELETE FROM requests`)
}

func (r requests) Apply(ctx context.Context, event fsm.Event) error {
	cursor := projections.CursorOf(ctx)
	switch data := event.Data.(type) {
	case fsm.PermissionRequested:
		return r.change(ctx, cursor, `INSERT INTO requests VALUES (?, ?, ?, ?, ?)`,
			event.Session, event.Version, data.ID, data.Title, fsm.Pending)
	case fsm.PermissionResolved:
		return r.change(ctx, cursor, `UPDATE requests SET outcome = ? WHERE session = ? AND id = ? AND outcome = ?`,
			data.Outcome, event.Session, data.Permission, fsm.Pending)
	case fsm.SessionErased:
		return r.change(ctx, cursor, `DELETE FROM requests WHERE session = ?`, event.Session)
	}
	// An event that changes nothing may come again, so it needs no transaction.
	return nil
}

// change runs a statement and moves the cursor, both or neither.
func (r requests) change(ctx context.Context, cursor eventlog.Cursor, statement string, args ...any) error {
	tx, err := r.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // After a commit it does nothing.
	if _, err := tx.ExecContext(ctx, statement, args...); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, `REPLACE INTO cursors VALUES (?, ?)`, r.Name(), cursor.String()); err != nil {
		return err
	}
	return tx.Commit()
}

// summary returns the number of requests with each outcome, as "2 allowed, 1 denied".
func (r requests) summary(ctx context.Context) (text string, err error) {
	err = r.db.QueryRowContext(ctx, `
		SELECT coalesce(group_concat(n || ' ' || outcome, ', ' ORDER BY outcome), 'no requests')
		FROM (SELECT outcome, count(*) AS n FROM requests GROUP BY outcome)`).Scan(&text)
	return text, err
}
