package pipeline

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"cdcd/internal/capture"
	"cdcd/internal/change"
	"cdcd/internal/config"
	"cdcd/internal/poll"
	"cdcd/internal/sink/catalog"
)

// Placing a source.
//
// Invariant: a server is followed by one branch, whatever its source is called, so that its rows never count twice.
//
// Order: a source takes the first of these that there is.
//  1. The branch that was last captured under its name.
//  2. The branch in the slot of its name, which has not been captured yet.
//  3. A branch whose name is no longer configured, and whose position belongs to its server. So the source under
//     "source:" is found again under "sources:", and so is one that has been renamed.
//  4. A new branch, in the slot of its name.
//
// Only a process that captures can ask the server. One that only applies waits until a capture has chosen.

// errUnplaced ends a single run that has nothing to apply, since the source has never been captured.
var errUnplaced = errors.New("it has not been captured yet")

// place is an Attempt.
func (b *branch) place(ctx context.Context, working func()) error {
	slot, announced := "", false
	err := poll.Until(ctx, time.Second, time.Second, func() (found bool, err error) {
		if b.name != "" { // without a name there is only one branch
			slot, found, err = b.findSlot(ctx)
		}
		switch {
		case b.name == "" || found || err != nil:
			return true, err
		case b.once:
			return true, errUnplaced
		case !announced:
			announced = true
			b.daemon.noteTried(b.daemon.config(), b.name, false)
			b.log.Info("waiting for the source's first capture")
		}
		working()
		return false, nil
	})
	if err != nil {
		return err
	}
	working()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.catalog, b.whole = catalog.Pipeline(b.daemon.Config.Name).Branch(slot), nil
	return nil
}

func (b *branch) findSlot(ctx context.Context) (slot string, found bool, err error) {
	cfg := b.daemon.config()
	dir, err := b.openDirectory(ctx)
	if err != nil {
		return "", false, err
	}
	defer dir.close()
	var strays []string
	for _, slot := range dir.slots {
		if slot != b.name && cfg.HasSource(slot) { // it is that source's, which refuses it if it has gone to another
			continue
		}
		name, captured, err := dir.sourceIn(ctx, slot)
		switch {
		case err != nil:
			return "", false, err
		case !captured:
		case name == b.name:
			return slot, true, nil
		case slot == b.name && cfg.HasSource(name):
			return "", false, capture.NameTaken(b.name)
		case !cfg.HasSource(name):
			strays = append(strays, slot)
		}
	}
	if !b.role.captures {
		return b.name, slices.Contains(dir.slots, b.name), nil
	}
	slot, err = b.chooseSlot(ctx, dir, strays)
	return slot, true, err
}

// chooseSlot is for a source that has never been captured under its name.
func (b *branch) chooseSlot(ctx context.Context, dir *directory, strays []string) (string, error) {
	cfg := b.daemon.config()
	own, err := capture.Identify(ctx, cfg.For(b.name))
	if err != nil {
		return "", err
	}
	others := b.daemon.probes.identities(ctx, cfg, b.daemon.sourceNames(cfg))
	delete(others, b.name)
	for _, name := range slices.Sorted(maps.Keys(others)) {
		if err := capture.RefuseOverlap(b.name, own, name, others[name]); err != nil {
			return "", err
		}
	}
	for _, slot := range strays {
		state, err := dir.state(ctx, slot)
		if err != nil {
			return "", err
		}
		if mine, err := b.inherits(ctx, state, own, others); mine || err != nil {
			return slot, err
		}
	}
	if slices.Contains(strays, b.name) {
		return "", capture.NameTaken(b.name)
	}
	return b.name, nil
}

// inherits reports whether a state that has lost its name came from this source, rather than from one of the others.
func (b *branch) inherits(
	ctx context.Context, state change.State, own capture.Identity, others map[string]capture.Identity,
) (bool, error) {
	cfg := b.daemon.config()
	kinship, err := capture.KinshipOf(ctx, cfg.For(b.name), own, state)
	if err != nil {
		return false, err
	}
	rival, closest := "", capture.Unrelated
	for name, identity := range others {
		theirs, err := capture.KinshipOf(ctx, cfg.For(name), identity, state)
		if err == nil && theirs > closest {
			rival, closest = name, theirs
		}
	}
	former := capture.ReadIntroduction(state[capture.IntroductionKey]).Name()
	heardAll := len(others)+1 == len(cfg.Sources)
	switch {
	case max(kinship, closest) == capture.Unrelated && former == "" && heardAll:
		return false, config.Errorf(`sources: none of them is the server that the history came from; list that one too, ` +
			`or first move the pipeline to its successor under "source:", with cdcd run --once --new-source`)
	case kinship == capture.Unrelated || closest > kinship:
		return false, nil
	case closest == kinship:
		return false, config.Errorf("sources: the stored position fits both %s and %s; "+
			"run cdcd run --once with only the one that the history came from, and then add the other", b.name, rival)
	case kinship == capture.Continues && len(others)+1 < len(b.daemon.sourceNames(cfg)):
		return false, errors.New("sources: this one may be a copy of the server that the history came from, " +
			"so it waits until the others can be reached")
	}
	b.log.Info("going on from the position that was stored under another name", "former_name", former)
	return true, nil
}

// peers returns the outlines of the pipeline's other branches.
func (b *branch) peers(ctx context.Context) (states []change.State, err error) {
	dir, err := b.openDirectory(ctx)
	if err != nil {
		return nil, err
	}
	defer dir.close()
	for _, slot := range dir.slots {
		if slot == b.catalog.Slot() {
			continue
		}
		state, err := dir.outline(ctx, slot)
		if err != nil {
			return nil, err
		}
		states = append(states, state)
	}
	return states, nil
}

// probes asks the sources who they are, once for all the branches that begin together.
type probes struct {
	mu     sync.Mutex
	config *config.Config
	at     time.Time
	found  map[string]capture.Identity
}

const (
	// probeTimeout is how long a new source waits for another that does not answer.
	probeTimeout  = 3 * time.Second
	probeLifetime = 5 * time.Second
)

// identities leaves out the sources that cannot be reached.
func (p *probes) identities(ctx context.Context, cfg *config.Config, names []string) map[string]capture.Identity {
	p.mu.Lock()
	defer p.mu.Unlock()
	if cfg == p.config && time.Since(p.at) < probeLifetime {
		return maps.Clone(p.found)
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	identities := make([]*capture.Identity, len(names))
	var asking sync.WaitGroup
	for i, name := range names {
		asking.Go(func() {
			if identity, err := capture.Identify(ctx, cfg.For(name)); err == nil { // its own branch reports the error
				identities[i] = &identity
			}
		})
	}
	asking.Wait()
	p.config, p.at, p.found = cfg, time.Now(), map[string]capture.Identity{}
	for i, identity := range identities {
		if identity != nil {
			p.found[names[i]] = *identity
		}
	}
	return maps.Clone(p.found)
}
