package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"cdcd/internal/buffer"
	"cdcd/internal/capture"
	"cdcd/internal/change"
	"cdcd/internal/config"
	"cdcd/internal/pipeline"
	"cdcd/internal/sink/admin"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/status"
)

// Rewind proves that the log can give a day and those after it again and, with act, undoes them. It returns what that
// takes from each history. With Kafka and without, only the log differs.
func (o *Operator) Rewind(ctx context.Context, names []string, day change.Period, act bool) ([]*Rewound, error) {
	conn, err := o.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	f, err := o.find(ctx, conn, names)
	if err != nil {
		return nil, err
	}
	if err := f.refuseSingleShards("rewind"); err != nil {
		return nil, err
	}
	tables := filter(f.tables, func(t status.Table) bool {
		hasPast := t.Mode != change.ModeCurrent && (t.Complete != "" || t.IsShard() && t.First != "")
		return hasPast || len(names) > 0 // one that is named and has no past is refused, and not passed over
	})
	rewind, err := admin.PlanRewind(ctx, conn, selectionOf(tables), day, act)
	if err != nil {
		return nil, err
	}
	if _, err := o.planReplays(ctx, rewind, tables, day); err != nil || !act {
		return rewind.Histories, err
	}
	if err := rewind.Undo(ctx); err != nil {
		return nil, err
	}
	replays, err := o.planReplays(ctx, rewind, tables, day) // the other feeds have moved on since
	if err != nil {
		return nil, err
	}
	return rewind.Histories, rewind.Commit(ctx, replays)
}

// replayPlanner plans the replay of one branch.
type replayPlanner struct {
	config     *config.Config
	day        change.Period
	feeds      []*admin.RewoundFeed
	stragglers []catalog.Straggler
}

func (o *Operator) planReplays(
	ctx context.Context, rewind *admin.Rewind, tables []status.Table, day change.Period,
) (map[catalog.Branch]admin.Replay, error) {
	planners, unconfigured := map[catalog.Branch]*replayPlanner{}, map[status.Feed]bool{}
	for _, t := range tables {
		if branch := branchOf(&t); planners[branch] == nil {
			planners[branch] = &replayPlanner{config: o.configOf(&t), day: day, stragglers: rewind.Stragglers[branch]}
		}
		unconfigured[status.Feed{Source: t.Branch, ID: t.Name}] = t.Unconfigured && t.IsShard()
	}
	for _, history := range rewind.Histories {
		for _, feed := range history.Feeds {
			switch {
			case !unconfigured[status.Feed{Source: string(feed.Branch), ID: feed.Name}]:
				planners[feed.Branch].feeds = append(planners[feed.Branch].feeds, feed)
			case feed.LosesRows:
				return nil, fmt.Errorf("%s: its shard %s has changed since %s, and is no longer in the configuration; "+
					"list it again, or choose a later day", history.Name, feed.ShardName, day.Date())
			}
		}
	}
	replays := map[catalog.Branch]admin.Replay{}
	for branch, p := range planners {
		if p.feeds == nil {
			continue
		}
		var err error
		if replays[branch], err = p.plan(ctx, rewind.Lanes[branch][0]); err != nil {
			return nil, err
		}
	}
	return replays, nil
}

func (p *replayPlanner) plan(ctx context.Context, lane catalog.Lane) (admin.Replay, error) {
	var names []change.FeedID
	for _, feed := range p.feeds {
		names = append(names, feed.Name)
	}
	if err := capture.CheckRewindTogether(lane.State, names, p.day); err != nil {
		return admin.Replay{}, err
	}
	if lane.Mark != nil {
		return p.fromKafka(ctx)
	}
	// Capture goes back, if the source still has the days.
	changed, goingBack, err := capture.Rewind(ctx, p.config, lane.State, names, p.day)
	replay := admin.Replay{State: changed, Feeds: map[change.FeedID]*catalog.Behind{}}
	for _, feed := range goingBack {
		replay.Feeds[feed] = nil
	}
	return replay, err
}

// fromKafka leaves the feeds behind their lanes, if the topic still has every step that the rewind undoes.
func (p *replayPlanner) fromKafka(ctx context.Context) (admin.Replay, error) {
	replay := admin.Replay{Feeds: map[change.FeedID]*catalog.Behind{}}
	if p.config.Kafka == nil {
		return replay, errors.New(`this history last came through Kafka; rewind it with the "kafka:" block, ` +
			"or run cdcd run --once without it first")
	}
	topic, err := buffer.Open(ctx, p.config)
	if err != nil {
		return replay, err
	}
	defer topic.Close()
	readable := map[string]bool{}
	for _, feed := range p.feeds {
		if feed.FirstChanged == "" {
			continue
		}
		if err := p.refuseStraggler(feed); err != nil {
			return replay, err
		}
		if place := fmt.Sprint(feed.Lane, string(feed.Mark)); !readable[place] {
			if err := p.checkMark(ctx, topic, feed); err != nil {
				return replay, err
			}
			readable[place] = true
		}
		replay.Feeds[feed.Name] = &catalog.Behind{Mark: feed.Mark, Day: p.day}
	}
	return replay, nil
}

func (p *replayPlanner) refuseStraggler(feed *admin.RewoundFeed) error {
	i := slices.IndexFunc(p.stragglers, func(s catalog.Straggler) bool { return s.Name == feed.Name })
	switch {
	case i < 0:
	case p.stragglers[i].Halted != "":
		return fmt.Errorf("%s is stopped; mend it first, or leave it out", feed.Name)
	case change.IsShard(feed.Name): // its history's mark may lie beyond its own
		return fmt.Errorf("%s is still catching up; wait until it has, or leave its history out", feed.Name)
	}
	return nil
}

// checkMark reads on from a feed's, which shows that it has not expired, and that the topic is the same one.
func (p *replayPlanner) checkMark(ctx context.Context, topic *buffer.Topic, feed *admin.RewoundFeed) error {
	name, day := change.HistoryOf(feed.Name), p.day.Date()
	if feed.Mark == nil {
		return fmt.Errorf("%s: %s did not come through this stream in Kafka; choose a later day", name, day)
	}
	_, err := topic.Read(feed.Lane, pipeline.DecodeMark(feed.Mark)).Next(ctx)
	switch {
	case errors.As(err, new(change.Refusal)):
		return fmt.Errorf("%s: Kafka cannot give %s again, since its records have expired "+
			"or the topic has changed; choose a later day", name, day)
	case err != nil:
		return fmt.Errorf("%s: reading %s from Kafka: %w", name, day, err)
	}
	return nil
}
