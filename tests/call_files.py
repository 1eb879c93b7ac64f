"""Calls, and each producer's way of writing them, for the tests of the reader."""

import gzip
import re
import struct
import zlib
from collections import Counter
from typing import NamedTuple

import numpy as np

import scmeth_ad as scm


class Call(NamedTuple):
    chrom: str
    p: int  # 1-based
    m: int
    u: int
    strand: str = "+"
    context: str = "CGA"

    def values(self):
        n = self.m + self.u
        share = self.m / n if n else 0
        kind = "CG" if self.context[1] == "G" else "CHG" if self.context[2] == "G" else "CHH"
        return self._asdict() | {
            "c": self.chrom,
            "s": self.p - 1,
            "next": self.p + 1,
            "n": n,
            "f": share,
            "pct": 100 * share,
            "rest": 100 - 100 * share,
            "cut": int(100 * share),
            "g": 1 - share,
            "kind": kind,
            "word": kind.replace("CG", "CpG"),
            "two": kind[:2],
            "base": "C" if self.strand == "+" else "G",
            "fr": "F" if self.strand == "+" else "R",
        }


BED9 = "{c} {s} {p} NAME {n} {strand} {s} {p} 255,0,0"
MODKIT = BED9.replace("NAME", "m") + " {n} {pct:.2f} {m} {u} 0 0 0 0 0"
# producer: suffix, first line, row
WRITERS = {
    "bismark": (".bismark.cov.gz", "", "{c} {p} {p} {pct:.15g} {m} {u}"),
    "nome": (".NOMe.CpG.cov", "", "{c} {p} {p} {pct:.6f} {m} {u}"),
    "zero": (".bedGraph.gz.bismark.zero.cov", "", "{c} {s} {p} {pct:.15g} {m} {u}"),
    "merged": (".CpG_report.merged_CpG_evidence.cov", "", "{c} {p} {next} {pct:.6f} {m} {u}"),
    "merged_zero": (".merged_CpG_evidence.cov.gz", "", "{c} {s} {next} {pct:.6f} {m} {u}"),
    "report": (".CX_report.txt.gz", "", "{c} {p} {strand} {m} {u} {kind} {context}"),
    "allc": (".allc.tsv.gz", "", "{c} {p} {strand} {context} {m} {n} 1"),
    "old_allc": (".tsv", "chr pos strand mc_class mc_count total methylated", "{c} {p} {strand} {context} {m} {n} 0"),
    "methyldackel": ("_CpG.bedGraph", "track type=bedGraph", "{c} {s} {p} {cut} {m} {u}"),
    "methyldackel_merged": ("_CpG.bedGraph", "", "{c} {s} {next} {cut} {m} {u}"),
    "modkit": (".bed.gz", "", MODKIT),
    "modbam2bed": (".bed", "", BED9.replace("NAME", "5mC") + " {n} {pct:.2f} {u} {m} 0"),
    "encode": (".bed", "", BED9.replace("NAME", ".") + " {n} {pct:.0f}"),
    "gembs": (".bed", "track name=x", BED9.replace("NAME", '"x"') + " {n} {cut} {kind} {kind} 30"),
    "biscuit": (".bed.gz", "", "{c} {s} {p} {f:.3f} {n}"),
    "biscuit_counts": (".bed", "", "{c} {s} {p} {pct:.0f} {m} {u}"),
    "biscuit_contexts": (".bed", "", "{c} {s} {p} {base} {kind} CN AA{context} {f:.3f} {n}"),
    "biscuit_mergecg": (".bed", "", "{c} {s} {next} {f:.3f} {n} C:{f:.3f}:{n},G:.:0"),
    "cgmap": (".CGmap.gz", "", "{c} {base} {p} {kind} CN {f:.2f} {m} {n}"),
    "methylkit": (
        ".txt",
        "chrBase chr base strand coverage freqC freqT",
        "{c}.{p} {c} {p} {fr} {n} {pct:.2f} {rest:.2f}",
    ),
    "methylkit_tabix": (".txt.bgz", "", "{c} {p} {p} {strand} {n} {m} {u}"),
    "scnmt": (".tsv.gz", "chr pos met_reads nonmet_reads rate", "{c} {p} {m} {u} {f:.0f}"),
    "scnmt_reordered": (".tsv", "pos chr rate nonmet_reads met_reads", "{p} {c} {pct:.0f} {u} {m}"),
    "scalemethyl": (".CG.cov.gz", "", "{c} {s} {f:.2f} {m} {u}"),
    "scalemethyl_allc": (".allc.tsv.gz", "", "{c} {s} {strand} {two} {m} {n} 1"),
    "methpipe": (".meth", "", "{c} {s} {strand} {word} {f:.6f} {n}"),
    "sctrio": (".single.CpG.txt.gz", "", "{c} {p} {base} {strand} {n} {m} {u} {f:.4g} {context} {word}"),
    "sctrio_headed": (
        ".singleC.txt.gz",
        "#Chr Pos Ref Chain Total Met UnMet MetRate Ref_context Type",
        "{c} {p} {base} {strand} {n} {m} {u} {f:.4g} {context} {word}",
    ),
    "methylkit_fractions": (
        "_CpG.methylKit",
        "chrBase chr base strand coverage freqC freqT",
        "{c}.{p} {c} {p} {fr} {n} {f:.6f} {g:.6f}",
    ),
    "methylkit_start": (
        ".CpG.txt",
        "chr start strand coverage freqC freqT",
        "{c} {p} {strand} {n} {pct:.2f} {rest:.2f}",
    ),
    "premethyst": (".CG.cov", "", "{c} {p} {pct:.2f} {u} {m}"),
}
WITH_CONTEXTS = ("report", "allc", "cgmap", "biscuit_contexts", "gembs", "methpipe", "sctrio")


def table(calls, producer="bismark"):
    _, top, row = WRITERS[producer]
    lines = [top if top.startswith("track") else top.replace(" ", "\t")] if top else []
    return "".join(f"{line}\n" for line in lines + [row.format(**c.values()).replace(" ", "\t") for c in calls])


def save(path, text):
    data = text.encode() if isinstance(text, str) else text
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(data, 1) if path.suffix in (".gz", ".bgz") else data)
    return path


def bgzip_block(data):
    deflated = zlib.compress(data, wbits=-15)
    header = bytes.fromhex("1f8b08040000000000ff060042430200") + struct.pack("<H", len(deflated) + 25)
    return header + deflated + struct.pack("<II", zlib.crc32(data), len(data))


def rows(path, *lines):
    return save(path, "".join(line.replace(" ", "\t") + "\n" for line in lines))


def write(folder, calls, producer="bismark", name="cell"):
    return save(folder / f"{name}{WRITERS[producer][0]}", table(calls, producer))


def random_calls(seed, n=60, contexts=("CGA", "CGT"), chroms=("chr10", "chr1", "chr2")):
    rng = np.random.default_rng(seed)
    calls = []
    for chrom in rng.permutation(chroms):
        for position in np.cumsum(rng.integers(2, 500, n // len(chroms))):
            reads = rng.choice([1, 1, 2, 3, 12])
            m = rng.binomial(reads, 0.6)
            labels = str(rng.choice(["+", "-"])), str(rng.choice(contexts))
            calls.append(Call(str(chrom), int(position), int(m), int(reads - m), *labels))
    return calls


def genome_calls(seed, *, length=20_000, gc=0.42, keep_cpg=0.25, strands="+-", cpg=0.75, other=0.01, gpc=None):
    """A random chromosome, and a call at each of its cytosines. Contexts have two bases before the cytosine."""
    rng = np.random.default_rng(seed)
    sequence = "".join(rng.choice(list("ATCG"), length, p=[(1 - gc) / 2] * 2 + [gc / 2] * 2))
    sequence = re.sub("CG", lambda _: "CG" if rng.random() < keep_cpg else rng.choice(["TG", "CA"]), sequence)
    calls = []
    for place in range(2, length - 2):
        strand, around = "+", sequence[place - 2 : place + 3]
        if around[2] == "G":
            strand, around = "-", around[::-1].translate(str.maketrans("ACGT", "TGCA"))
        if around[2] == "C" and strand in strands:
            m = int(rng.random() < (cpg if around[3] == "G" else gpc if gpc and around[1] == "G" else other))
            calls.append(Call("1", place + 1, m, 1 - m, strand, around))
    return sequence, calls


def in_context(calls, pattern):
    """Those of `genome_calls` whose five bases match, with the usual three as their context."""
    return [call._replace(context=call.context[2:]) for call in calls if re.match(pattern, call.context)]


def expected(calls):
    """The counts at each covered site, added up."""
    methylated, unmethylated = Counter(), Counter()
    for call in calls:
        methylated[call.chrom, call.p] += call.m
        unmethylated[call.chrom, call.p] += call.u
    return {site: (m, unmethylated[site]) for site, m in methylated.items() if m + unmethylated[site]}


def read(paths, **options):
    return scm.io.read(paths, **{"progress": False} | options)


def found(adata, row=0):
    """One cell's counts by chromosome and 1-based position."""
    sites = scm.get.sites(adata)
    m, u = (sites.layers[name][row].toarray().ravel().tolist() for name in ("methylated", "unmethylated"))
    rows = zip(sites.var["chrom"], sites.var["end"].tolist(), m, u, strict=True)
    return {(chrom, p): (m, u) for chrom, p, m, u in rows if m + u}
