package catalog

import (
	"context"
	"fmt"

	"cdcd/internal/chain/quote"
	"cdcd/internal/change"
	"cdcd/internal/sink/pg"
)

// The stream says more than what to change. An update or a delete says that the source held the key, an insert
// that it did not, and a sample what its row was. Where the history says otherwise, a write has been missed at some
// time since the feed was last checked, by a snapshot or by verify. From then until the next check, its days are a gap.

// Contradiction says that a feed and its history disagree.
type Contradiction struct {
	Feed change.FeedID
	// Episode numbers the times that the feed has gone from checked to contradicted.
	Episode int64
}

// BeginScrutiny counts the feeds' first loads, which have just made a day complete, as their first checks.
func (all Feeds) BeginScrutiny(tx *pg.Tx) {
	if len(all) > 0 {
		tx.Defer(fmt.Sprintf(`INSERT INTO cdcd.scrutiny SELECT id, complete_through + 1 FROM cdcd.target
			WHERE id = ANY (%s) AND complete_through IS NOT NULL ON CONFLICT DO NOTHING`, all))
	}
}

const contradictSQL = `
	INSERT INTO cdcd.scrutiny AS s VALUES (%d, '%s', '%s', 1, %d)
	ON CONFLICT (target) DO UPDATE SET
		contradicted = coalesce(s.contradicted, excluded.contradicted),
		episodes = s.episodes + (s.contradicted IS NULL)::int,
		contradictions = s.contradictions + excluded.contradictions
	RETURNING episodes`

// Contradict records that some rows disagreed on a day, and returns the episode. Loaded is the day of the first load.
func (f FeedRef) Contradict(ctx context.Context, tx *pg.Tx, loaded, day string, rows int64) (int64, error) {
	episode, err := tx.Exec(ctx, fmt.Sprintf(contradictSQL, f, loaded, day, rows))
	if err != nil {
		return 0, err
	}
	return episode.Int(0), nil
}

// Contradictions lists a lane's feeds that have been contradicted, and not checked since.
func (b Branch) Contradictions(ctx context.Context, tx *pg.Tx, lane int) ([]Contradiction, error) {
	return pg.Query[Contradiction](ctx, tx, `SELECT name, episodes FROM cdcd.scrutiny JOIN cdcd.target ON id = target
		WHERE (branch, lane) = ($1, $2) AND contradicted IS NOT NULL`, b, lane)
}

// NoteChecked records that the feed agrees with its source on a day. If it had been contradicted, the days before
// stay a gap. So does the day itself unless the history is dated, since its earlier versions stay as they are.
func (f FeedRef) NoteChecked(tx *pg.Tx, day string, dated bool) {
	last := quote.Text(day) + "::date"
	if dated {
		last += " - 1"
	}
	tx.Defer(
		fmt.Sprintf(`INSERT INTO cdcd.gap SELECT target, first_day, %[2]s, reason, contradicted FROM cdcd.contradicted
			WHERE target = %[1]d AND first_day <= %[2]s ON CONFLICT DO NOTHING`, f, last),
		fmt.Sprintf("UPDATE cdcd.scrutiny SET checked = '%s', contradicted = NULL WHERE target = %d", day, f))
}

// Scrutiny is how far a feed was known to agree with its source at one moment.
type Scrutiny struct {
	// FirstOpen is its first day that was not complete, and Checked the day of its last check.
	FirstOpen, Checked string
	Contradictions     int64
}

// Scrutiny returns the feed's, or nil if no day is complete.
func (f FeedRef) Scrutiny(ctx context.Context, tx *pg.Tx) (*Scrutiny, error) {
	found, err := pg.Query[Scrutiny](ctx, tx, `SELECT (complete_through + 1)::text, checked::text, contradictions
		FROM cdcd.scrutiny JOIN cdcd.target ON id = target WHERE id = $1 AND complete_through IS NOT NULL`, int(f))
	if len(found) == 0 {
		return nil, err
	}
	return &found[0], nil
}

// NoteVerified records that the feed agreed with its source at an earlier moment, unless it has been checked or
// contradicted since. That only narrows later gaps, so it does not wait for a busy daemon.
func (f FeedRef) NoteVerified(ctx context.Context, tx *pg.Tx, then *Scrutiny, dated bool) error {
	unchanged, err := tx.Exists(ctx, fmt.Sprintf(`SELECT FROM cdcd.scrutiny
		WHERE (target, checked, contradictions) = (%d, '%s', %d) FOR UPDATE SKIP LOCKED`,
		f, then.Checked, then.Contradictions))
	if unchanged {
		f.NoteChecked(tx, max(then.FirstOpen, then.Checked), dated)
	}
	return err
}

// RecordGap lists a gap. Without a first day, it begins on the day of the feed's last check.
func (f FeedRef) RecordGap(tx *pg.Tx, gap change.Gap) {
	first := quote.Text(gap.First) + "::date"
	if gap.First == "" {
		first = fmt.Sprintf("(SELECT checked FROM cdcd.scrutiny WHERE target = %d AND contradicted IS NULL)", f)
	}
	tx.Defer(fmt.Sprintf("INSERT INTO cdcd.gap SELECT %d, %s, %s, %s WHERE %[2]s <= %[3]s ON CONFLICT DO NOTHING",
		f, first, quote.Text(gap.Last), quote.Text(gap.Reason)))
}

// ReplaceImportGaps lists the gaps that lie between imports, under one of the history's feeds, in place of those that
// did.
func (h HistoryRef) ReplaceImportGaps(tx *pg.Tx, f FeedRef, gaps []change.Gap) {
	tx.Defer(fmt.Sprintf("DELETE FROM cdcd.gap WHERE target IN (%s) AND unimported", h.feeds()))
	for _, gap := range gaps {
		tx.Defer(fmt.Sprintf(`INSERT INTO cdcd.gap (target, first_day, last_day, reason, unimported)
			VALUES (%d, '%s', '%s', %s, true)`, f, gap.First, gap.Last, quote.Text(gap.Reason)))
	}
}

const rewindGapsSQL = `
	WITH forgotten AS (
		DELETE FROM cdcd.gap WHERE target = %[1]d AND contradicted >= '%[2]s' RETURNING first_day)
	UPDATE cdcd.scrutiny SET
		checked = least(checked, (SELECT min(first_day) FROM forgotten)),
		contradicted = CASE WHEN contradicted < '%[2]s' THEN contradicted END
	WHERE target = %[1]d;
	DELETE FROM cdcd.gap WHERE target = %[1]d AND first_day >= '%[2]s'`

// RewindGaps takes back the gaps and the contradictions of a day and those after it. If the history was damaged,
// the replay mends it, and if the source was written unseen, they come again.
func (f FeedRef) RewindGaps(tx *pg.Tx, day string) { tx.Defer(fmt.Sprintf(rewindGapsSQL, f, day)) }
