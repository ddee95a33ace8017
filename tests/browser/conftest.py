"""Headless Chromium, on the real services. Any error in its console fails the test."""

import os
import shutil

import pytest
from playwright.async_api import async_playwright, expect

expect.set_options(timeout=20_000)


@pytest.fixture(scope="session")
async def browser():
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert program, "these tests need `chromium` on the PATH, or CHROMIUM set to a build of it"
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])
        yield browser
        await browser.close()


@pytest.fixture
def expected_errors():
    """Parts of the console's errors that a test causes on purpose."""
    return []


@pytest.fixture
async def page(browser, new_stack, expected_errors):  # `new_stack`, so that the page closes before the services stop
    errors = []
    async with await browser.new_context(locale="en-GB") as context:
        page = await context.new_page()
        page.set_default_timeout(20_000)
        page.on("console", lambda message: message.type in ("error", "warning") and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error.stack))
        yield page
    assert [error for error in errors if not any(part in error for part in expected_errors)] == []
