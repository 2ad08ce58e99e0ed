package status

import (
	"time"

	"cdcd/internal/change"
)

// Traffic sums up some batches, without holding on to their rows.
type Traffic struct {
	// Source is the name of the one that they come from.
	Source                  string
	Batches, Changes, Bytes int64
	// Lag is that of the last batch.
	Lag time.Duration
	// Now is the source's time when that batch passed.
	Now time.Time
	// Expires is the seconds that the log then had left to keep that batch's position; nil for ever.
	Expires *float64
	// Snapshots counts the loads and re-reads that ended.
	Snapshots int
	// Statuses holds the last status of each feed that had any.
	Statuses map[change.FeedID]change.Status
}

// Add counts a batch.
func (t *Traffic) Add(batch *change.Batch) {
	t.Batches++
	t.Bytes += int64(batch.Size())
	t.Lag, t.Now, t.Expires = batch.Lag, batch.Time.Add(batch.Lag), nil
	if !batch.Expires.IsZero() {
		t.Expires = new((batch.Expires.Sub(batch.Time) - batch.Lag).Seconds())
	}
	for _, step := range batch.Steps {
		t.Changes += int64(step.Upserts + step.Deletes)
		if step.Kind == change.KindSnapshotEnd || step.Kind == change.KindLoad {
			t.Snapshots++
		}
		if step.Status == nil {
			continue
		}
		if t.Statuses == nil {
			t.Statuses = map[change.FeedID]change.Status{}
		}
		t.Statuses[step.Feed] = *step.Status
	}
}
