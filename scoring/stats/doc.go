// Package stats holds statistics for small samples. Means and tests are computed in rational arithmetic, so a tie is a tie and
// every machine gives the same result. Intervals are computed in floating point, and rounded to six decimals.
//
// # Intervals
//
// The interval across tasks is Student's interval of the tasks' effects. A few tasks often agree by chance, which would give an
// interval of no width. It is therefore computed a second time with two imagined tasks, which lie on either side of the mean by the
// distance from the lowest score to the highest, and the wider of the two is reported. The interval within tasks is Welch's, with two
// imagined trials in each arm. A ratio's interval is the same computation on the logarithm.
//
// The interval across tasks always contains the one within them. It is at least as wide as repeated trials show that one to be. A task
// with one trial shows nothing, and is given the most variance that its score can have, but only as far as the interval across tasks.
//
// The tests simulate 2,000 studies for each of five kinds of task and eleven designs, from 1 to 60 tasks, with and without a quarter of
// the trials missing. With -v they print each coverage.
//
// # Tests
//
// The p-value for one task is Fisher's exact test for a score of 0 or 1, and otherwise a permutation test of the means. Where there are
// too many assignments to count, a test draws 9,999 of them from the lock's seed.
//
// # Stopping early
//
// The stopping rule is a confidence sequence by betting. Eight bettors each stake a fixed share of their wealth on every pair, which is
// the two arms' trials of one task and repetition. A value of the effect is ruled out once their mean wealth, at odds that are fair for
// that value, has grown 2/alpha times. Pairs are read in the order of the plan, so that quick trials cannot decide before slow ones. A
// trial with no score is taken as the worst for whichever conclusion is being tested.
//
// The bound is proved for pairs that are drawn independently. A plan takes each task once in a repetition, and for that case the tests
// check the bound by simulation, with 2,000 studies in each of five hard cases.
package stats
