package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// TestRandomShards is TestRandomHistories for one merged history on two sources. A random migration rolls through its
// shards, each at its own pace.
func TestRandomShards(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+(*seeds+2)/3; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			b := newBed(t)
			b.addWest(sharedSource(t))
			b.tables(object{"name": "app.t*", "into": "dw.t_his"})
			s := &shardFuzzer{Rand: rand.New(rand.NewPCG(uint64(seed), 1)), steps: map[string]int{}}
			for _, source := range b.all() {
				f := &fuzzer{bed: source, Rand: s.Rand, causes: source.watchGapCauses()}
				s.sources = append(s.sources, f)
				f.reportOnFailure()
			}
			s.run()
		})
	}
}

type shardFuzzer struct {
	*rand.Rand
	// sources holds a fuzzer for each. The first runs cdcd.
	sources []*fuzzer
	// migration holds clauses of ALTER TABLE, and steps how many of them each shard has had.
	migration []string
	steps     map[string]int
	// retypes is set if it gives a name to another type.
	retypes bool
}

func (s *shardFuzzer) plan() (definition string) {
	f := s.sources[0]
	definition = "id INT PRIMARY KEY, k INT, n INT, up INT"
	var columns []string
	for range 3 {
		columns = append(columns, f.name("c"))
		definition += ", " + columns[len(columns)-1] + " " + pick(f, fuzzTypes...)
	}
	var dropped []string
	for range 6 {
		i, clause := s.IntN(len(columns)), ""
		switch name := f.name("c"); {
		case s.IntN(3) == 0 || len(columns) == 1:
			if len(dropped) > 0 && s.IntN(2) == 0 {
				name, dropped, s.retypes = dropped[0], dropped[1:], true
			}
			clause, columns = "ADD "+name+" "+f.definition()+pick(f, "", " FIRST"), append(columns, name)
		case s.IntN(3) == 0:
			clause, dropped = "DROP "+columns[i], append(dropped, columns[i])
			columns = append(columns[:i], columns[i+1:]...)
		case s.IntN(2) == 0:
			clause, columns[i] = "RENAME COLUMN "+columns[i]+" TO "+name, name
		default:
			clause = pick(f, "MODIFY "+columns[i]+" "+f.definition(), "MODIFY n BIGINT", "MODIFY id BIGINT")
			s.retypes = s.retypes || strings.HasPrefix(clause, "MODIFY c")
		}
		s.migration = append(s.migration, clause)
	}
	return definition
}

func (s *shardFuzzer) ddl(f *fuzzer) {
	tables := f.tables()
	table, fresh := pick(f, tables...), f.name("t")
	step := func(table string) string { return f.sourceName + table }
	kind := s.IntN(10)
	if s.retypes && (kind == 0 || kind == 2) { // a new shard only fits with the types that the history has seen
		s.catchUp()
		defer s.catchUp()
	}
	switch kind {
	case 0:
		if f.attempt("CREATE TABLE %s LIKE %s", fresh, table) {
			s.steps[step(fresh)] = s.steps[step(table)]
			f.attempt("INSERT INTO %s SELECT * FROM %s", fresh, table)
		}
	case 1:
		if len(tables) > 1 {
			f.attempt("%s %s", pick(f, "TRUNCATE", "DROP TABLE"), table)
		}
	case 2:
		if f.attempt("RENAME TABLE %s TO %s", table, fresh) {
			s.steps[step(fresh)] = s.steps[step(table)]
		}
	default:
		for range 1 + s.IntN(3) {
			if n := s.steps[step(table)]; n < len(s.migration) && f.attempt("ALTER TABLE %s %s", table, s.migration[n]) {
				s.steps[step(table)]++
			}
		}
	}
}

func (s *shardFuzzer) catchUp() {
	s.sources[0].catchUp()
	s.sources[1].causes.caughtUp()
}

func (s *shardFuzzer) run() {
	lead := s.sources[0]
	lead.chooseOptions()
	definition := s.plan()
	for _, f := range s.sources {
		f.exec("SET sql_mode = ''")
		for range 2 + s.IntN(2) {
			name := f.name("t")
			cascade := pick(f, "", ", FOREIGN KEY (up) REFERENCES "+name+" (id) ON DELETE CASCADE")
			f.attempt("CREATE TABLE %s (%s%s)", name, definition, cascade)
			f.attempt("INSERT INTO %s (id, up) VALUES (0, NULL), (1, 0), (2, 1), (3, NULL), (4, 3)", name)
		}
	}
	s.catchUp()
	lag := s.IntN(3)
	for range 4 {
		for range 4 + s.IntN(14) {
			switch f := pick(lead, s.sources...); {
			case s.IntN(3) == 0:
				s.ddl(f)
			case s.IntN(10) == 0 && lag < 2 && !lead.gentle:
				lead.crash()
			default:
				f.transaction()
			}
		}
		if s.IntN(2) < lag {
			lead.lagged = true
		} else {
			s.catchUp()
		}
		for _, f := range s.sources {
			f.script = append(f.script, "-- DAY")
		}
		lead.nextDay()
	}
	s.catchUp()
	lead.judge(lead.lagged)
	lead.judgeUnion("dw.t_his", "t")
	for _, f := range s.sources {
		f.judgeGaps(f.causes)
	}
	lead.ok("verify")
}

func (f *fuzzer) reportOnFailure() {
	f.Cleanup(func() {
		if f.Failed() {
			f.Logf("%v\n%s", f.config, strings.Join(f.script, "\n"))
		}
	})
}
