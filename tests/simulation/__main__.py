import argparse
import sys
from concurrent.futures import ProcessPoolExecutor

from tests.simulation.run import simulate


def verdict(seed):
    judge = simulate(seed)
    return judge.violations, judge.writes


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation")
    parser.add_argument("--seeds", type=int, default=10_000, help="how many to run")
    parser.add_argument("--first", type=int, default=0, help="the seed to begin with")
    parser.add_argument("--replay", type=int, metavar="SEED", help="show this seed's writes")
    options = parser.parse_args()
    if options.replay is not None:
        judge = simulate(options.replay)
        print(*judge.trace, *judge.violations, sep="\n")
        return bool(judge.violations)

    seeds = range(options.first, options.first + options.seeds)
    failed = writes = 0
    with ProcessPoolExecutor() as pool:
        for seed, (violations, count) in zip(
            seeds, pool.map(verdict, seeds, chunksize=20), strict=True
        ):
            writes += count
            if violations:
                failed += 1
                print(f"seed {seed}: {violations[0]}", flush=True)
    print(f"{len(seeds) - failed} seeds passed, {failed} failed; the operator made {writes} writes")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
