"""The console of a running service, in Chromium and over plain HTTP."""

import html
import json
import re
import shutil
from contextlib import contextmanager

import httpx
import psycopg
import pytest
from playwright.sync_api import expect, sync_playwright

from chartlens.console import auditing, cohorts, overview
from tests.console.provider import CLIENT, SECRET, new_key, provider
from tests.hospital import hospital
from tests.wired import write_site

MARKUP = '<img src=x onerror="document.title=1">'
GROUPS = {
    "research": {"roles": ["analyst", "reader"], "cohorts": ["study"]},
    "privacy": {"roles": ["auditor"]},
}
NOTES = [
    {"note_id": "n1", "patient_id": "p1", "text": "Has diabetes."},
    {
        "note_id": f"n{MARKUP}",
        "patient_id": f"p{MARKUP}",
        "text": f"<p>Maybe Diabetes.</p><p>{html.escape(MARKUP)}</p>",
    },
]


@pytest.fixture(scope="module")
def site(tmp_path_factory, postgres, wired_folder):
    folder = tmp_path_factory.mktemp("console")
    client = {"oidc_client_id": CLIENT, "oidc_client_secret": SECRET}
    with (
        provider() as idp,
        hospital(
            folder,
            postgres,
            tick_seconds=0.2,
            oidc_issuer=idp.url,
            oidc_groups=json.dumps(GROUPS),
            **client,
        ) as site,
        site.started("worker", "--model", wired_folder, "--dtype", "float32"),
    ):
        write_site(folder / "policies")
        site.approve("wired")
        site.idp, site.notes = idp, "\n".join(map(json.dumps, NOTES))
        site.record = site.results(site.send(site.notes, options={"policy": "wired"}))[-1]["record"]
        site.run("cohort", "run", "study")
        yield site


@pytest.fixture
def page(site):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(
            base_url=site.settings["url"]
        )
        faults = []
        page.set_default_timeout(10_000)
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        yield page
        assert faults == []


@contextmanager
def signed_in(site, *roles):
    token = site.token(*roles, cohorts=["study"])
    with httpx.Client(base_url=f"{site.settings['url']}/console", trust_env=False) as browser:
        browser.post("/sign-in", data={"csrf": csrf(browser, "/sign-in"), "token": token["token"]})
        browser.token = token
        yield browser


def csrf(browser, path="/api"):
    return re.search(r'name="csrf" value="(\w+)"', browser.get(path).text)[1]


def test_a_coordinator_signs_in_and_reviews_by_keyboard(site, page):
    site.idp.claims = {"preferred_username": "coordinator", "groups": ["staff", "research"]}
    page.goto("/")
    page.get_by_text("hospital account").click()
    expect(page.locator("header nav a")).to_have_text(["Cohorts", "API"])
    page.get_by_text("study").click()
    expect(page.locator("summary b")).to_have_text("p1")
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").click()
    assert "p1,in,added" in download.value.path().read_text()
    page.keyboard.press("r")
    expect(page.locator(".note")).to_contain_text(MARKUP)
    (doubt,) = site.rows("review", "queue", "study")[0]["answers"]
    text = site.rows("audit", "note", doubt["version"], "--reason", "A test")[0]["text"]
    expect(page.locator("mark")).to_have_text([text[a:b] for a, b in sorted(doubt["evidence"])])
    expect(page.locator("form h2")).to_have_text(f"Patient p{MARKUP}")
    page.wait_for_load_state()
    page.keyboard.press("y")
    page.keyboard.type("Insulin, not just a rumour\n")
    expect(page.locator("h1")).to_have_text("Nothing more to review")
    done = site.rows("audit", "search", "--actor", "oidc:coordinator", "--kind", "decisions")
    assert [(r["body"]["answer"], r["body"]["reason"]) for r in done] == [
        ("yes", "Insulin, not just a rumour")
    ]


def test_an_auditor_finds_a_decision_and_watches_a_batch(site, page):
    page.goto("/console/sign-in")
    page.get_by_label("Token").fill(site.token("auditor", "reader")["token"])
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Audit").click()
    page.get_by_role("textbox", name="Patient").fill(f"p{MARKUP}")
    page.keyboard.press("Enter")
    page.wait_for_load_state()
    page.get_by_role("link", name=f"Note n{MARKUP}").click()
    expect(page.locator(".lead")).to_contain_text("so steering")
    expect(page.locator("text.steering")).to_have_text("steering layer 1")
    assert "Maybe Diabetes" not in page.content()
    page.get_by_label("Why do you need").fill("Complaint 12")
    page.keyboard.press("Enter")
    expect(page.locator(".note")).to_contain_text(MARKUP)
    page.get_by_role("link", name="Fairness").click()
    expect(page.locator("main")).to_contain_text("2 of 2 screenings")
    page.get_by_role("link", name="Log", exact=True).click()
    page.get_by_role("button", name="Verify").click()
    expect(page.locator(".success")).to_contain_text("The log is whole")
    page.get_by_role("link", name="API").click()
    expect(page.locator("main")).to_contain_text("/v1/patients/erase")
    page.get_by_role("link", name="Batches").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    site.send(site.notes, options={"policy": "wired"})
    expect(page.locator("tbody [data-word=done]")).to_have_count(2, timeout=30_000)


@pytest.mark.parametrize(
    "wrong",
    [{"aud": "x"}, {"iss": "x"}, {"nonce": "x"}, {"exp": 1}, {"groups": ["x"]}, {"key": 0}, {}],
)
def test_only_a_valid_id_token_of_a_known_group_signs_in(site, wrong):
    key, site.idp.claims = site.idp.key, {"groups": ["privacy"]} | wrong
    site.idp.key = new_key() if "key" in wrong else key
    with httpx.Client(
        base_url=site.settings["url"], trust_env=False, follow_redirects=True
    ) as browser:
        answer = browser.get("/console/sign-in/provider")
        site.idp.key = key
        assert (answer.status_code in (401, 403), "chartlens" not in browser.cookies) == (
            bool(wrong),
        ) * 2
        assert browser.get("/console/sign-in/callback?code=c&state=guess").status_code == 401


def test_a_form_needs_its_token_and_a_session_ends(site):
    with signed_in(site, "auditor") as browser, signed_in(site, "auditor") as other:
        assert "default-src 'none'" in browser.get("/audit").headers["content-security-policy"]
        posts = [
            browser.post("/audit", data={"csrf": own}) for own in ("", csrf(other), csrf(browser))
        ]
        assert [answer.status_code for answer in posts] == [403, 403, 200]
        with site.http(browser.cookies["chartlens"]) as api:
            assert api.get("/v1/public-key").status_code == 401
        site.api.delete(f"/v1/tokens/{other.token['id']}")
        assert other.get("/audit").headers["location"] == "/console/sign-in"

        with psycopg.connect(site.settings["database_url"], autocommit=True) as database:
            for status in (200, 303):  # a page that refreshes itself keeps no session alive
                database.execute("UPDATE tokens SET seen_at = seen_at - interval '10 minutes'")
                assert browser.get("/batches/live").status_code == status


@pytest.mark.parametrize(
    ("role", "allowed"),
    [
        ("submitter", "batches"),
        ("analyst", "batches|cohorts"),
        ("reader", "^$"),
        ("auditor", r"batches|cohorts(/\{cohort\})?$|GET /audit|audit$|fairness|log"),
        ("admin", r"batches|cohorts(/\{cohort\})?$|GET /log"),
        (None, None),
    ],
)
def test_each_page_opens_to_its_own_roles(site, role, allowed):
    review = {"patient": "p", "version": site.record, "question": "asthma", "answer": "no"}
    forms = {"review": review | {"reason": "A test"}, "{record}": {"reason": "A test"}}
    with signed_in(site, role or "monitor") as browser:
        token = {"csrf": csrf(browser)}
        if role is None:
            browser.post("/sign-out", data=token)
        for route in (*overview.router.routes[1:], *cohorts.router.routes, *auditing.router.routes):
            (method,), form = route.methods, token | forms.get(route.path.split("/")[-1], {})
            path = route.path.format(cohort="study", record=site.record)
            status = browser.request(
                method, path, data=form if method == "POST" else None
            ).status_code
            may = role and re.search(f"/api|{allowed}", f"{method} {route.path}")
            assert status in ({200, 404} if may else {403} if role else {303}), (method, path)
