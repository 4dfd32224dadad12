//! Runs the tree and adoption logic on more ranks than one machine has, with no link and no clock.

use super::tree::{Branches, Tree};

#[derive(Clone, Copy, PartialEq)]
enum Health {
    Alive,
    Dead,
    /// It relays its first request, and dies before it answers.
    Dying,
    /// It relays its first request, but is taken for hung.
    Slow,
}

#[derive(Default)]
struct Simulation {
    health: Vec<Health>,
    requests: usize,
    depth: usize,
    /// The largest number of requests that one parent sends.
    widest: usize,
    reached: Vec<usize>,
}

impl Simulation {
    /// Returns the ranks that answered, and those that failed.
    fn parent(&mut self, nodes: &[(usize, usize)], depth: usize) -> [Vec<usize>; 2] {
        let first = usize::from(depth > 0);
        let spans = nodes.iter().map(|&(_, span)| span).collect();
        let (mut branches, mut due) = Branches::new(spans, first);
        let mut ranks = [Vec::from_iter(nodes[..first].iter().map(|&(rank, _)| rank)), Vec::new()];
        let mut sent = 0;
        while let Some(branch) = due.pop() {
            let rank = nodes[branch.head].0;
            let health = self.health[rank];
            sent += 1;
            let report = (health != Health::Dead).then(|| {
                self.reached[rank] += 1;
                self.depth = self.depth.max(depth + 1);
                self.parent(&nodes[branch.indexes()], depth + 1)
            });
            assert!(branches.close(branch) && !branches.close(branch));
            match health {
                Health::Alive => {
                    ranks.iter_mut().zip(report.unwrap()).for_each(|(all, new)| all.extend(new));
                }
                Health::Slow => {
                    self.health[rank] = Health::Alive;
                    due.extend(branches.adopt(branch, true));
                }
                Health::Dead | Health::Dying => {
                    self.health[rank] = Health::Dead;
                    ranks[1].push(rank);
                    due.extend(branches.adopt(branch, false));
                }
            }
        }
        assert!(branches.open().is_empty());
        (self.requests, self.widest) = (self.requests + sent, self.widest.max(sent));
        ranks
    }

    fn new(tree: Tree, health: Vec<Health>, are_dead_known: bool) -> Self {
        let ranks = 0..health.len();
        let is_known = |&rank: &usize| are_dead_known && health[rank] == Health::Dead;
        let nodes = tree.arrange(ranks.clone().collect(), is_known).unwrap();
        let survives = |&rank: &usize| matches!(health[rank], Health::Alive | Health::Slow);
        let expected: (Vec<_>, Vec<_>) = ranks.partition(survives);
        let mut run = Self { reached: vec![0; health.len()], health, ..Self::default() };
        let mut outcome = run.parent(&nodes, 0);
        outcome.iter_mut().for_each(|ranks| ranks.sort_unstable());
        assert_eq!(outcome, <[_; 2]>::from(expected), "{tree:?}");
        run
    }

    fn assert_each_live_rank_was_reached_once(&self) {
        let expected = self.health.iter().map(|&health| usize::from(health == Health::Alive));
        assert!(expected.eq(self.reached.iter().copied()));
    }
}

#[test]
fn the_manual_has_the_simulated_figures() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut ranks = Vec::from_iter(0..10_000);
    random.shuffle(&mut ranks);
    let with = |health, count: usize| {
        let mut all = vec![Health::Alive; ranks.len()];
        ranks[..count].iter().for_each(|&rank| all[rank] = health);
        all
    };
    let manual = std::fs::read_to_string("../docs/using/collectives.md").unwrap();
    let mut table = String::new();
    use Tree::*;
    for tree in [Flat, Kary(2), Kary(16), Kary(64), Knomial(2), Knomial(4), Knomial(64)] {
        table += &format!("| `{tree:?}` |");
        for (health, count) in [(Health::Alive, 0), (Health::Dead, 1000), (Health::Dying, 100)] {
            let run = Simulation::new(tree, with(health, count), false);
            if health != Health::Dying {
                run.assert_each_live_rank_was_reached_once();
            }
            table += &format!(" {} / {} / {} |", run.requests, run.depth, run.widest);
        }
        table += "\n";
    }
    assert!(manual.contains(&table), "\n{table}");
}

#[test]
fn each_rank_is_counted_once_whoever_dies() {
    let mut random = fastrand::Rng::with_seed(2);
    for round in 0..600 {
        let k = if random.bool() { random.u8(2..5) } else { random.u8(2..=64) };
        let tree = [Tree::Flat, Tree::Kary(k), Tree::Knomial(k)][round % 3];
        let (faults, percent) = ([Health::Dead, Health::Dying, Health::Slow], random.u8(..=100));
        let kinds = if round % 2 == 0 { 1 } else { 3 };
        let health = Vec::from_iter((0..random.usize(..300)).map(|_| {
            if random.u8(..100) < percent { faults[random.usize(..kinds)] } else { Health::Alive }
        }));
        let run = Simulation::new(tree, health, random.bool());
        if kinds == 1 {
            run.assert_each_live_rank_was_reached_once();
        }
    }
}

#[test]
fn trees_have_their_textbook_shapes() {
    let arranged = |tree: Tree, dead| tree.arrange((1..=7).collect(), |&t| t == dead).unwrap();
    let (kary, knomial) = (arranged(Tree::Kary(2), 0), arranged(Tree::Knomial(2), 0));
    assert_eq!(kary, [(1, 4), (3, 2), (7, 1), (4, 1), (2, 3), (5, 1), (6, 1)]);
    assert_eq!(knomial, [(1, 1), (2, 2), (3, 1), (4, 4), (5, 1), (6, 2), (7, 1)]);
    assert_eq!(
        arranged(Tree::Kary(2), 1),
        [(2, 3), (4, 1), (5, 1), (3, 3), (6, 1), (7, 1), (1, 1)]
    );
}

#[test]
fn nonsensical_spans_still_cover_each_node_once() {
    let (_, branches) = Branches::new(vec![0, 0, 2, 9, usize::MAX, 0], 1);
    assert!(branches.iter().flat_map(|branch| branch.indexes()).eq(1..6));
}
