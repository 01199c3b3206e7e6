"""The static book, judged by the HTML that it is made of."""

import base64
import itertools
import json
import re
import sys
from urllib.parse import unquote, urlsplit

import nbformat
import pytest
from bs4 import BeautifulSoup
from selenium.webdriver.common.by import By
from selenium.webdriver.common.print_page_options import PrintOptions

from labkit import LabError
from labkit._authoring import book
from labkit._authoring.ui import chromium
from labkit._course import manifest, notebooks, prompts
from support import ROOT, copy_checkout, eventually

pytestmark = pytest.mark.slow(seconds=70)

LABS = pytest.mark.parametrize("entry", manifest.entries(ROOT), ids=lambda entry: entry.stem)
CASES = """# Cases

[prose](../solutions/01_pools.ipynb#cell-id=case-prose)
[code](../solutions/01_pools.ipynb#cell-id=case-code)
[html](../solutions/01_pools.ipynb#cell-id=case-html)
[same id](../solutions/00_tour.ipynb#cell-id=case-code)
[licence](../LICENSE) [compose](../compose.yaml#L3) [python][checks] [notes](../docker/notes.md)
[the UI](http://127.0.0.1:8080/dags) <http://localhost:8888>

From $5 to $7, with --force. Write `[text](../course.md)`.

[checks]: ../lessons/01_pools/checks.py
"""


def add_named_cells(root, lab):
    path = manifest.find(root, lab).solution
    notebook = notebooks.read(path)
    cells = {
        "case-prose": nbformat.v4.new_markdown_cell(f"## Prose of {lab}"),
        "case-code": nbformat.v4.new_code_cell(f"raise SystemExit('code of {lab}')"),
        "case-html": nbformat.v4.new_markdown_cell(f"<div>HTML of {lab}</div>"),
    }
    for name, cell in cells.items():
        cell.id = cell.metadata.anchor = name
    notebook.cells[2:2] = cells.values()
    nbformat.write(notebook, path)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = copy_checkout(tmp_path_factory.mktemp("course"))
    add_named_cells(root, "tour")
    add_named_cells(root, "pools")
    (root / "docs" / "cases.md").write_text(CASES)
    (root / "docker" / "notes.md").write_text("# Not a page\n")
    assert book.build(root) == root / "site" / "index.html"
    return root / "site"


@pytest.fixture(scope="module")
def pages(site):
    return {
        path.relative_to(site).as_posix(): BeautifulSoup(path.read_text("utf-8"), "html.parser")
        for path in site.rglob("*.html")
    }


@pytest.fixture
def small(checkout):
    """A course of one lab and one page of docs, which builds in a few seconds."""
    toml = checkout / "course.toml"
    toml.write_text("[[labs]]".join(toml.read_text().split("[[labs]]")[:2]))
    for page in checkout.glob("docs/*.md"):
        page.unlink()
    manuals = ("guardrails/README.md", "triage/README.md")
    for name in ("README.md", "CHANGELOG.md", "course.md", *manuals, "docs/old.md"):
        (checkout / name).write_text("# Title\n")
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell("# Tour")])
    nbformat.write(notebook, manifest.find(checkout, "tour").solution)
    return checkout


def addresses(page, selector="[href], [src]"):
    return [urlsplit(tag.get("href", tag.get("src"))) for tag in page.select(selector)]


def case(pages, text):
    return urlsplit(pages["docs/cases.html"].article.find("a", string=text)["href"])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_every_internal_link_and_fragment_resolves(site, pages):
    ids = {site / name: {tag["id"] for tag in page.select("[id]")} for name, page in pages.items()}
    links = {(name, url) for name, page in pages.items() for url in addresses(page)}
    broken = []
    for name, url in links:
        if not url.scheme:
            here = site / name
            target = (here.parent / unquote(url.path)).resolve() if url.path else here
            found = target.is_file() and target.is_relative_to(site)
            if not found or (url.fragment and unquote(url.fragment) not in ids[target]):
                broken.append((name, url.geturl()))
    assert len(links) > 1000
    assert broken == []


def test_the_front_page_is_the_syllabus_and_leads_to_the_solutions(pages):
    assert pages["index.html"].article.h2.get_text().startswith("Routes")
    links = [url.path for url in addresses(pages["index.html"], "#the-labs td a")]
    assert links == [f"solutions/{lab.stem}.html" for lab in manifest.entries(ROOT)]


def test_the_navigation_lists_each_lab_once_and_then_the_docs(site, pages):
    links = [url.geturl() for url in addresses(pages["index.html"], ".toctree-l1 > a")]
    labs = [f"solutions/{lab.stem}.html" for lab in manifest.entries(ROOT)]
    docs = [f"docs/{path.stem}.html" for path in site.parent.glob("docs/*.md")]
    assert links[: len(labs)] == labs
    assert sorted(links[len(labs) :]) == sorted(
        [*docs, "guardrails/README.html", "triage/README.html", "CHANGELOG.html"]
    )
    assert links.index("docs/troubleshooting.html") < links.index("docs/architecture.html")
    captions = [each.get_text() for each in pages["index.html"].select(".sidebar-tree .caption")]
    assert captions == ["Labs", "For learners", "For instructors", "For maintainers", "More"]


def test_the_sections_of_a_lab_are_beneath_it(pages):
    pools = pages["index.html"].select(".toctree-l1")[1]
    sections = {item.a.get_text(): item for item in pools.select(".toctree-l2")}
    assert {"Going further", "Take to production"} <= set(sections)
    assert any(title.startswith("1. ") for title in sections)
    assert "Exercise 3" in sections["Going further"].get_text()


@LABS
def test_a_lab_has_all_its_plots_tables_and_verdicts(pages, entry):
    article = pages[f"solutions/{entry.stem}.html"].article
    cells = notebooks.code_cells(notebooks.read(entry.solution))
    cells = [cell for cell in cells if not cell.source.startswith(("lab.predict", "lab.quiz"))]
    shown = [output.data for cell in cells for output in cell.outputs if "data" in output]
    html = BeautifulSoup("".join(data.get("text/html", "") for data in shown), "html.parser")
    assert len(article.select("h1")) == 1
    # The reports of dag-triage carry their plots inside their HTML.
    plots = sum("image/png" in data for data in shown) + len(html.select("img"))
    assert len(article.select(".cell_output img")) == plots
    for kind in ("table", "div[style] > b"):
        expected = [tag.get_text() for tag in html.select(kind)]
        assert [tag.get_text() for tag in article.select(f".cell_output {kind}")] == expected


@LABS
def test_answers_and_the_results_of_predictions_are_folded(pages, entry):
    article = pages[f"solutions/{entry.stem}.html"].article
    cells = notebooks.read(entry.solution).cells
    groups = itertools.groupby(cells, lambda cell: cell.metadata.get(notebooks.ANSWER))
    answers = [[c.source for c in group if c.cell_type == "code"] for name, group in groups if name]
    folded = [
        [code.get_text().strip() for code in details.select(".cell_input pre")]
        for details in article.select("details.answer")
    ]
    assert folded == answers
    predictions = prompts.predictions(entry)
    assert len(article.select("form.prompt:not(.quiz)")) == len(predictions)
    assert len(article.select("form.quiz")) == len(prompts.quiz(entry))
    results = [each for each in article.select(".cell_output b") if "The run gave" in each.text]
    assert len(results) == len(predictions)
    assert all(each.find_parent("details", class_="result") for each in results)
    assert not article.select("details[open], details section, details form")


def test_with_no_server_a_reader_answers_and_then_the_run_unfolds(site):
    with chromium() as browser:
        browser.get((site / "solutions" / "00_tour.html").as_uri())
        article = browser.find_element(By.TAG_NAME, "article")
        assert "The run gave 2." not in article.text

        browser.find_element(By.XPATH, "//form//button[.='3']").send_keys("\n")

        eventually(lambda: "The run gave 2." in article.text)
        assert "You said 3; the answer is 2.\nWhy people expect 3: " in article.text


def test_a_reader_types_numbers_and_sees_no_reply_until_each_question_has_an_answer(small):
    tour = manifest.find(small, "tour")
    entry = '[{}]\nquestion = "How many?"\nexpected = 16\nsummary = "A limit."\n'
    tour.predictions.write_text(entry.format("first") + entry.format("second"))
    cells = [nbformat.v4.new_markdown_cell(text) for text in ("# Tour", "The explanation.")]
    cells.insert(1, nbformat.v4.new_code_cell('lab.predict("first")\nlab.predict("second")'))
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tour.solution)
    with chromium() as browser:
        browser.get((book.build(small).parent / "solutions" / "00_tour.html").as_uri())
        article = browser.find_element(By.TAG_NAME, "article")
        first, second = article.find_elements(By.TAG_NAME, "input")
        first.send_keys("16\n")
        assert "Answer the other questions" in article.text
        assert "Right" not in article.text
        second.send_keys("2.5\n")
        eventually(lambda: "The explanation." in article.text)
        assert "Right: 16." in article.text
        assert "You said 2.5; the answer is 16." in article.text


@pytest.mark.parametrize("centimetres", [(21, 29.7), (21.59, 27.94)], ids=["A4", "Letter"])
def test_the_checklist_prints_on_one_page(site, centimetres):
    paper = PrintOptions()
    paper.page_width, paper.page_height = centimetres
    with chromium() as browser:
        browser.get((site / "docs" / "task-will-not-start.html").as_uri())
        pdf = base64.b64decode(browser.print_page(paper))
    assert len(re.findall(rb"/Type /Page\b", pdf)) == 1


def test_a_dag_cell_is_highlighted_as_python(pages):
    cells = pages["solutions/01_pools.html"].select(".cell_input pre")
    dags = [cell for cell in cells if cell.get_text().startswith("%%dag")]
    assert dags
    assert all(cell.find("span", class_="k", string="def") for cell in dags)


def test_text_is_shown_as_it_was_written(pages):
    text = pages["docs/cases.html"].article.get_text()
    assert "From $5 to $7, with --force. Write [text](../course.md)." in text
    assert "the UI http://localhost:8888" in text
    assert not any(page.select(".math") for page in pages.values())


@pytest.mark.parametrize(
    ("link", "text"),
    [
        ("prose", "Prose of pools"),
        ("code", "raise SystemExit('code of pools')"),
        ("html", "HTML of pools"),
        ("same id", "raise SystemExit('code of tour')"),
    ],
)
def test_a_link_to_a_cell_lands_on_that_cell(pages, link, text):
    url = case(pages, link)
    landing = pages[url.path.removeprefix("../")].find(id=url.fragment)
    assert "".join(landing.find_all_next(string=True)).strip().startswith(text)


@pytest.mark.parametrize(
    ("link", "file"),
    [
        ("licence", "LICENSE"),
        ("compose", "compose.yaml"),
        ("python", "lessons/01_pools/checks.py"),
        ("notes", "docker/notes.md"),
    ],
)
def test_a_link_to_another_file_downloads_it(site, pages, link, file):
    download = site / "docs" / case(pages, link).path
    assert download.read_bytes() == (site.parent / file).read_bytes()


def test_the_search_index_leads_from_a_term_to_its_lab(site):
    script = (site / "searchindex.js").read_text("utf-8")
    index = json.loads(script.removeprefix("Search.setIndex(").removesuffix(")"))
    assert index["docnames"].index("solutions/04_postgres") in index["terms"]["statement_timeout"]


def test_the_book_needs_no_network_and_no_stack(site, pages):
    for page in pages.values():
        assert [url for url in addresses(page, "[src], link") if url.netloc] == []
        assert not {url.hostname for url in addresses(page)} & {"127.0.0.1", "localhost"}
    for sheet in site.rglob("*.css"):
        assert not re.search(r"(url\(|@import )['\"]?(https?:)?//", sheet.read_text("utf-8"))


def test_the_book_holds_no_path_of_this_machine(site):
    paths = [str(path).encode() for path in (site.parent, ROOT, sys.prefix)]
    assert [file for file, data in contents(site).items() if any(p in data for p in paths)] == []


def test_a_failed_build_names_each_broken_link_and_only_a_good_one_replaces_the_book(small):
    site = book.build(small).parent
    before = contents(site)
    links = ["gone.md", "gone.yml", "old.md#gone-heading", "#gone-here"]
    links += ["../solutions/00_tour.ipynb#cell-id=gone-cell"]
    page = "# New\n\n![picture](gone.png)\n" + "\n".join(f"[link]({link})" for link in links)
    (small / "docs" / "new.md").write_text(page)

    with pytest.raises(LabError) as failure:
        book.build(small)

    for name in ["docs/new.md", "gone.png", *(link.rpartition("#")[2] for link in links)]:
        assert name in str(failure.value)
    assert str(small) not in str(failure.value)
    assert contents(site) == before

    (small / "docs" / "old.md").replace(small / "docs" / "new.md")
    book.build(small)

    assert [path.name for path in (site / "docs").iterdir()] == ["new.html"]
    assert list((small / ".labkit").iterdir()) == []


@pytest.mark.parametrize("mine", ["site", "site/index.html"])
def test_a_site_that_is_not_our_book_is_left_alone(tmp_path, mine):
    (tmp_path / mine).parent.mkdir(exist_ok=True)
    (tmp_path / mine).write_text("my work")
    with pytest.raises(LabError, match=r"not a book .* Move or rename it"):
        book.build(tmp_path)
    assert contents(tmp_path) == {tmp_path / mine: b"my work"}


def test_a_damaged_solution_is_named_with_its_fix(small):
    manifest.find(small, "tour").solution.write_text("{")
    with pytest.raises(LabError, match=r"00_tour.ipynb .* `./labctl build 00`"):
        book.build(small)
