package collapse

import (
	"maps"

	"cdcd/internal/change"
)

// Joinable reports whether Join can take a batch: one that is whole, and changes no schema.
func Joinable(batch *change.Batch) bool {
	for _, step := range batch.Steps {
		if step.Kind != change.KindChanges && step.Kind != change.KindSetStatus {
			return false
		}
	}
	return !batch.More
}

// Join collapses a run of small batches into one, so that a backlog of them is applied
// as fast as if it had been captured as a backlog. schemaOf gives a feed's present schema.
func Join(batches []*change.Batch, schemaOf func(change.FeedID) *change.Schema) (*change.Batch, error) {
	joined := *batches[len(batches)-1]
	if len(batches) == 1 {
		return &joined, nil
	}
	joined.State, joined.Listed = change.State{}, map[string]string{}
	var log Log
	var others []change.Step
	for _, batch := range batches {
		maps.Copy(joined.State, batch.State)
		maps.Copy(joined.Listed, batch.Listed)
		for _, step := range batch.Steps {
			schema := schemaOf(step.Feed)
			if step.Kind == change.KindSetStatus || schema == nil || schema.KeepsEvents() {
				others = append(others, step)
				continue
			}
			if err := log.refill(step, schema); err != nil {
				return nil, err
			}
		}
	}
	steps, err := log.Take()
	joined.Steps = append(steps, others...)
	return &joined, err
}

// refill puts the rows of a KindChanges step back into the log.
func (l *Log) refill(step change.Step, schema *change.Schema) error {
	fields := make([][]byte, len(schema.Columns)+1)
	for rows := step.Rows; len(rows) > 0; {
		op, number, rest, ok := change.SplitChange(rows, fields)
		if !ok {
			return &change.FeedError{Feed: step.Feed, Reason: otherSchema}
		}
		c := Change{Op: op, Number: number}
		if op != change.OpDelete || schema.Options.Mode == change.ModeAppend {
			size := 0
			for _, field := range fields {
				size += len(field)
			}
			c.Image, c.Encoder = rows[2:2+size], Fields{} // the fields follow their count, of two bytes
		}
		for _, i := range schema.Key {
			c.Key = append(c.Key, fields[i]...)
		}
		rows = rest
		if op == change.OpSample {
			l.Sample(step.Feed, schema, step.Period, c)
		} else {
			l.Put(step.Feed, schema, step.Period, c)
		}
	}
	return nil
}

const otherSchema = "the stream has rows of other columns than the table; run cdcd run --reseed"
