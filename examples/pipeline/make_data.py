"""Make up a small genome, and paired reads of four samples that each differ from it a little.

The files go to reads/ and ref/, and again, scattered over four nodes, to data/ for cluster.toml.
"""

import random
from pathlib import Path

SAMPLES = ("alder", "birch", "cedar", "larch")
NODES = ("node-1", "node-2", "node-3", "node-4")
GENOME_BASES = 20_000
MUTATIONS = 3
READ_PAIRS = 2_000
READ_BASES = 100
COMPLEMENT = str.maketrans("ACGT", "TGCA")


def mutated(genome: str, chance: random.Random) -> str:
    bases = list(genome)
    for position in chance.sample(range(1_000, len(bases) - 1_000), MUTATIONS):
        bases[position] = bases[position].translate(COMPLEMENT)
    return "".join(bases)


def read_pairs(genome: str, chance: random.Random) -> tuple[str, str]:
    """Both ends of random fragments, as two FASTQ files."""
    firsts, seconds = [], []
    for number in range(READ_PAIRS):
        start = chance.randrange(len(genome) - 400)
        fragment = genome[start : start + chance.randint(280, 320)]
        far_end = fragment[-READ_BASES:].translate(COMPLEMENT)[::-1]
        for reads, bases in ((firsts, fragment[:READ_BASES]), (seconds, far_end)):
            reads.append(f"@read{number}\n{bases}\n+\n{'I' * READ_BASES}\n")
    return "".join(firsts), "".join(seconds)


def main() -> None:
    chance = random.Random(1)
    genome = "".join(chance.choices("ACGT", k=GENOME_BASES))
    files = {"ref/genome.fa": f">chr1\n{genome}\n"}
    for sample in SAMPLES:
        pair = read_pairs(mutated(genome, chance), chance)
        files[f"reads/{sample}_R1.fq"], files[f"reads/{sample}_R2.fq"] = pair

    here = Path(__file__).parent
    for number, (name, text) in enumerate(files.items()):
        for path in (here / name, here / "data" / NODES[number % len(NODES)] / name):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
    print(f"Wrote {len(files)} files.")


if __name__ == "__main__":
    main()
