"""The rewrites that the analysis and the rules propose for a sample program."""

from devfix.data.code import Code
from devfix.engine.analyser import Analyser
from devfix.engine.surroundings import Surroundings
from devfix.rewrite import patches_for
from devfix.rules import without_repeats
from devfix.verify import Rewrite


def rewrites_in(folder):
    files = [it for it in (folder / "before.py", folder / "prepare.py") if it.exists()]
    codes = {str(it): Code(str(it), it.read_text()) for it in files}
    alone = Surroundings(codes, lambda path, is_folder: True)  # no other file counts
    analyser = Analyser(codes.get)
    by_file = analyser.conclude([analyser.examine(code) for code in codes.values()], alone)
    findings = without_repeats(it for found in by_file.values() for it in found)
    fixes = [it for it in findings if it.fix]
    return [Rewrite(it, tuple(patches_for(it.fix.edits, codes))) for it in fixes], codes
