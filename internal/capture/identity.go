package capture

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"regexp"
	"slices"
	"time"

	"cdcd/internal/capture/mysql"
	"cdcd/internal/change"
	"cdcd/internal/config"
)

// Identity says which server a source is.
type Identity = mysql.Identity

// Introduction says which source a state follows. It is stored under IntroductionKey, where the pipeline finds it.
type Introduction struct {
	// Names holds those that the source has had in the configuration, the present one last.
	Names    []string `json:"names"`
	Identity Identity `json:"identity"`
	// Vetted is set once no other source has been found to have the same changes, even one that began at the same time.
	Vetted bool `json:"vetted,omitempty"`
}

// IntroductionKey is that of its entry in a state.
const IntroductionKey = "source"

// OutlineKeys matches the entries that concern other sources: the small ones, and the feeds that are no shards.
// PostgreSQL reads it the same way.
var OutlineKeys = regexp.MustCompile(
	"^(" + IntroductionKey + "|" + mergingKey + "|" + privacyKey + "|" + headKey + "|" +
		feedPrefix + "([^<]|<[^-])*)$")

// ReadIntroduction takes the entry. A state of format 1 has none, and its source had no name.
func ReadIntroduction(entry []byte) Introduction {
	var i Introduction
	if json.Unmarshal(entry, &i) != nil || len(i.Names) == 0 {
		return Introduction{Names: []string{""}}
	}
	return i
}

// Name returns the one that the source had when it was last captured.
func (i Introduction) Name() string { return i.Names[len(i.Names)-1] }

// shardPrefix returns the name that new shards begin with. A source that has had one keeps it, since the other sources
// may have left shards behind that have none.
func (i Introduction) shardPrefix() string {
	for _, name := range slices.Backward(i.Names) {
		if name != "" {
			return name
		}
	}
	return ""
}

// Identify asks a source which server it is.
func Identify(ctx context.Context, cfg *config.Config) (Identity, error) {
	source, err := mysql.Connect(ctx, cfg)
	if err != nil {
		return Identity{}, err
	}
	defer source.Close()
	return source.Identify(ctx)
}

// RefuseOverlap returns the error for two sources that have the same changes, or nil.
func RefuseOverlap(name string, identity Identity, otherName string, other Identity) error {
	overlap := identity.Overlap(other)
	if overlap == "" {
		return nil
	}
	return config.Errorf("sources: %s and %s are %s, so their rows would count twice; remove one, or correct its url. "+
		"A replica that has been split off for good needs RESET REPLICA ALL",
		min(name, otherName), max(name, otherName), overlap)
}

// Kinship is how sure it is that a state came from a source.
type Kinship int

// The degrees of kinship.
const (
	Unrelated Kinship = iota
	// Continues is a server that can go on from the state, as after a failover.
	Continues
	// SameServer is the very server.
	SameServer
)

// KinshipOf holds a state against a source with some identity.
func KinshipOf(ctx context.Context, cfg *config.Config, identity Identity, stored change.State) (Kinship, error) {
	s, err := loadStore(stored)
	if err != nil || len(s.Cursors) == 0 {
		return Unrelated, err
	}
	if s.introduction.Identity.Instance == identity.Instance {
		return SameServer, nil
	}
	source, err := mysql.Connect(ctx, cfg)
	if err != nil {
		return Unrelated, err
	}
	defer source.Close()
	position := s.Cursors[front].Position
	_, err = source.Resume(ctx, position)
	switch {
	case errors.As(err, new(change.Refusal)):
		return Unrelated, nil
	case err != nil && !errors.Is(err, mysql.ErrPurged):
		return Unrelated, err
	case slices.Contains(identity.Names, position.Server):
		return SameServer, nil
	}
	return Continues, nil
}

// peers looks into the states of the pipeline's other sources.
type peers struct {
	ledger *ledger
	source *mysql.Source
	// read is Options.Peers.
	read func(context.Context) ([]change.State, error)
}

// introduce brings the state's introduction and founders up to date, before anything is captured.
func (p *peers) introduce(ctx context.Context) error {
	store, cfg := p.ledger.store, p.source.Config
	identity, err := p.source.Identify(ctx)
	if err != nil {
		return err
	}
	own := &store.introduction
	if len(store.Cursors) == 0 {
		own.Names = nil
	}
	if len(own.Names) == 0 || own.Name() != cfg.SourceName {
		own.Names, own.Vetted = append(own.Names, cfg.SourceName), false
	}
	if !reflect.DeepEqual(identity, own.Identity) {
		own.Identity, own.Vetted = identity, false
	}

	known := store.merging.Founders
	store.merging.Founders = map[string][]string{}
	anyNew := false
	for _, entry := range cfg.Tables {
		if entry.Merged {
			store.merging.Founders[entry.Target] = known[entry.Target]
			anyNew = anyNew || known[entry.Target] == nil
		}
	}
	store.merging.Listed = slices.DeleteFunc(store.merging.Listed, func(target string) bool {
		return store.merging.Founders[target] == nil
	})
	if own.Vetted && !anyNew {
		return nil
	}
	others, err := p.load(ctx)
	if err != nil {
		return err
	}
	p.findFounders(others)
	p.shareSynonyms(others)
	own.Vetted = own.Vetted || len(cfg.Sources) <= 1
	return cmp.Or(p.refuseOverlaps(others), p.refuseUnmerged(others))
}

func (p *peers) load(ctx context.Context) (others []*store, err error) {
	if p.read == nil {
		return nil, nil
	}
	states, err := p.read(ctx)
	if err != nil {
		return nil, err
	}
	for _, state := range states {
		other := &store{feeds: map[change.FeedID]*Feed{}}
		if err := other.decode(state); err != nil {
			return nil, err
		}
		others = append(others, other)
	}
	return others, nil
}

// findFounders goes by the first source that has taken up each merged entry.
func (p *peers) findFounders(others []*store) {
	founders := p.ledger.store.merging.Founders
	for target := range founders {
		for _, other := range others {
			if founders[target] == nil {
				founders[target] = other.merging.Founders[target]
			}
		}
		if founders[target] == nil {
			founders[target] = p.source.Config.Merges[target]
		}
	}
}

// shareSynonyms tells a new source of the renames that its shards may have had before cdcd knew them.
func (p *peers) shareSynonyms(others []*store) {
	for _, other := range others {
		for history, columns := range other.names.learned.Synonyms {
			for _, names := range columns {
				p.ledger.store.names.addSynonyms(history, names)
			}
		}
	}
}

func (p *peers) refuseOverlaps(others []*store) error {
	cfg, own := p.source.Config, p.ledger.store.introduction
	for _, other := range others {
		if len(other.Cursors) == 0 {
			continue
		}
		name := other.introduction.Name()
		if cfg.SourceName == "" && len(p.ledger.store.Cursors) == 0 {
			return config.Errorf(`source: this pipeline's sources have had names, such as %s; `+
				`list it under "sources:" with its name, even if it is the only one`, name)
		}
		if cfg.SourceName != "" && slices.Contains(other.introduction.Names, cfg.SourceName) {
			return NameTaken(cfg.SourceName)
		}
		if !cfg.HasSource(name) {
			continue
		}
		if err := RefuseOverlap(cfg.SourceName, own.Identity, name, other.introduction.Identity); err != nil {
			return err
		}
	}
	return nil
}

// NameTaken is the error for a source with a name that another has had.
func NameTaken(name string) error {
	return config.Errorf("sources: %s has been the name of another source, whose shards keep it; choose another", name)
}

// refuseUnmerged keeps a new source from loading shards of a history that another source writes alone.
func (p *peers) refuseUnmerged(others []*store) error {
	for _, other := range others {
		for _, f := range other.all() {
			if f.isShard() || !f.Loaded || f.Status.Unconfigured {
				continue
			}
			entries := p.source.Config.Select(f.Source.Database, f.Source.Table)
			if slices.ContainsFunc(entries, func(entry config.Table) bool { return entry.Merged && entry.Into == f.Target }) {
				return refuseMerging(f, other.introduction.Name())
			}
		}
	}
	return nil
}

// vet looks at the other sources once more, when one that began together with this one has stored its identity too.
func (p *peers) vet(ctx context.Context) error {
	own := &p.ledger.store.introduction
	if own.Vetted {
		return nil
	}
	others, err := p.load(ctx)
	if err := cmp.Or(err, p.refuseOverlaps(others)); err != nil {
		return err
	}
	own.Vetted = true
	return nil
}

// vetAfter is long enough for that.
const vetAfter = 5 * time.Second
