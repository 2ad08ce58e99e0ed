package monitor

import (
	"fmt"
	"strings"

	"cdcd/internal/change"
	"cdcd/internal/status"
)

// Folded is a history as people see it: once, with any shards under it.
type Folded struct {
	// Table sums a merged one up. Its Source then counts the shards.
	status.Table
	Shards []status.Table
	// heldBackBy is as in status.Merged.
	heldBackBy string
}

// IsOfNote reports whether there is more to say of a shard than its history says.
func (f *Folded) IsOfNote(shard status.Table) bool {
	troubled := shard.State == change.Stopped || shard.Waiting || len(shard.Gaps) > 0
	return troubled || shard.Read > 0 || shard.Shard != "" && shard.Shard == f.heldBackBy
}

// Fold returns a pipeline's histories, in the order of their first tables.
func Fold(p *status.Pipeline) (histories []*Folded) {
	merged := map[string]*Folded{}
	for _, t := range p.Tables {
		name := change.HistoryOf(t.Name)
		if !t.IsShard() {
			histories = append(histories, &Folded{Table: t})
			continue
		}
		if merged[name] == nil {
			merged[name] = &Folded{Table: status.Table{Name: name, History: t.History, Mode: t.Mode}}
			histories = append(histories, merged[name])
		}
		merged[name].Shards = append(merged[name].Shards, t)
	}
	for _, history := range merged {
		history.sumUp()
	}
	for _, m := range p.Merged { // only the sink knows of sources that have no shard yet
		if history := merged[m.Name]; history != nil {
			history.State, history.Complete, history.heldBackBy = m.State, m.Complete, m.HeldBackBy
			if m.HeldBackBy != "" {
				history.Reason = strings.TrimSuffix("held back by "+m.HeldBackBy+"; "+history.Reason, "; ")
			}
		}
	}
	return histories
}

// sumUp gives a merged history the worst of its shards' figures, and their commonest reason.
func (f *Folded) sumUp() {
	counts, reasons := map[string]int64{}, map[string]int64{}
	f.State = change.Dropped
	for _, shard := range f.Shards {
		counts[shard.State]++
		if shard.State == change.Dropped {
			continue
		}
		if f.State == change.Dropped || urgency(shard) > urgency(f.Table) {
			f.State, f.Waiting = shard.State, shard.Waiting
		}
		if shard.Lag != nil && (f.Lag == nil || *shard.Lag > *f.Lag) {
			f.Lag = shard.Lag
		}
		if shard.Expires != nil && (f.Expires == nil || *shard.Expires < *f.Expires) {
			f.Expires = shard.Expires
		}
		reasons[shard.Reason]++
		if shard.Reason != "" && (f.Reason == "" || reasons[shard.Reason] > reasons[f.Reason]) {
			f.Reason = shard.Reason
		}
	}
	if f.Reason != "" {
		f.Reason = Count(reasons[f.Reason], "shard") + ": " + f.Reason
	}
	f.Source = Count(int64(len(f.Shards))-counts[change.Dropped], "shard")
	if dropped := counts[change.Dropped]; dropped > 0 {
		f.Source += fmt.Sprintf(" and %d closed", dropped)
	}
}
