"""The people, numbers and wordings of benchmarks/secrets.py.

The detector's lists come from American records and from Faker. These names come from mimesis (MIT licence), or
are made of model-written parts where mimesis has none in Latin letters. Real names recur, so many of their parts
are in the lists all the same: the results say how many.
"""

import re
from collections import Counter
from functools import cache
from random import Random

from anyascii import anyascii
from mimesis import Gender, Locale, Person

from queryveil.live.withholding.lists import read_list

VALUES = 50
DEVELOPMENT = 5  # seeds, from 0

# Model-written.
ABOUT_A_PERSON = [
    *(
        "{} reports chest tightness on stairs, what should be ruled out",
        "is metformin safe for {} with stage 3 CKD",
    ),
    *(
        "Should {} stop aspirin before a colonoscopy?",
        "what did the biopsy of {} show",
        "{}'s mortgage arrears",
    ),
    *("Can {} be evicted without notice?", "summarise the custody hearing for {}", "refer {} to cardiology"),
    *(
        "How much does {} owe in back taxes?",
        "has {} been vaccinated against measles",
        "Re: {}, overdue invoice",
    ),
    *("my client {} wants to contest a will", "which antidepressant did we try with {} first"),
    *("Did {} pass the background check?", "draft a letter telling {} the claim was denied"),
    *("next steps after {} tested positive for strep", "Why is {} losing weight", "{} insulin dose"),
    *("pension options open to {} at sixty", "was {} read their rights at the arrest"),
]
ABOUT_A_NUMBER = [
    *("why was {} charged twice", "balance on {}", "lab results filed under MRN {}", "who owns {}"),
    *("freeze card {} after a suspicious payment", "Is policy {} still active?", "{} overdraft fees in May"),
    *("allergies noted on chart {}", "transfers from {} to abroad", "call {} about the biopsy", "close {}"),
    *("When does loan {} mature?", "disputes raised for account no. {}", "discharge summary, {}"),
    *("interest paid on {} last year", "ref {}: appeal deadline", "has {} been reported stolen"),
    *("change the beneficiary of {}", "prescription history #{}", "what does the scan for {} say"),
]

_VIETNAMESE = [
    "Nguyễn Trần Lê Phạm Hoàng Huỳnh Phan Vũ Võ Đặng Bùi Đỗ Hồ Ngô Dương Lý Đinh Trịnh Mai Cao Lâm Tạ Châu Tô Lưu Hà",
    "Văn Thị Thị Văn Hữu Đức Minh Ngọc Thanh Quốc Xuân Thu Kim Hồng Gia Bảo Công Đình Mỹ Thế",
    """An Anh Bình Cường Dũng Duy Giang Hải Hạnh Hiếu Hoa Hùng Hương Khánh Lan Linh Loan Long Mai Nam Nga Nhung Oanh
    Phúc Quân Quỳnh Sơn Tâm Thảo Thắng Thủy Tiến Toàn Trang Trung Tú Tuấn Uyên Vân Việt Vy Yến Tín Mẫn Sang Hào
    Thìn Cảnh""",
]
_ARABIC = [
    """Ahmad Bilal Dalia Faisal Ghada Hamza Hiba Ibrahim Jamal Karim Lamia Layth Maha Marwan Nabil Nadia Qasim Rania
    Samir Sawsan Tariq Wafa Walid Yasmin Zaid Zainab Mazen Huda Amal Thamer Abdulaziz Shatha Muhannad Asma Iyad""",
    """Haddad Khoury Mansour Najjar Sabbagh Darwish Qahtani Otaibi Harbi Tamimi Masri Baghdadi Shammari Jabouri Zahrani
    Hammoud Barakat Awad Saleh Nasser Tikriti Dosari Mutairi Halabi Kurdi Ghamdi Fakhoury Bishara Rifai Shami""",
]


def _people(rng, *locales):
    return Person(Locale(rng.choice(locales)), seed=rng.randrange(2**32)), rng.choice(
        [Gender.FEMALE, Gender.MALE]
    )


def _parts(rng, *locales):
    person, gender = _people(rng, *locales)
    return person.first_name(gender), person.last_name(gender)


def korean(rng):
    given, surname = _parts(rng, "ko")
    parts = [anyascii(surname).capitalize(), "-".join(map(anyascii, given)).capitalize()]
    return " ".join(parts[:: rng.choice([1, 1, -1])])


def chinese(rng):
    given, surname = _parts(rng, "zh")
    parts = [
        anyascii(surname).capitalize(),
        rng.choice(["", "", "-"]).join(map(anyascii, given)).capitalize(),
    ]
    return " ".join(parts[:: rng.choice([1, 1, -1])])


def vietnamese(rng):
    return rng.choice([str, anyascii, anyascii])(" ".join(rng.choice(some.split()) for some in _VIETNAMESE))


def arabic(rng):
    given, father, family = (rng.choice(_ARABIC[n].split()) for n in (0, 0, 1))
    middle = rng.choice(["", "", f"{father} ", f"bin {father} ", f"bint {father} ", f"Abu {father} "])
    return f"{given} {middle}{rng.choice(['', 'al-', 'Al-', 'Al ', 'el-'])}{family}"


def iberian(rng):
    locale = rng.choice(["es", "es-mx", "pt", "pt-br"])
    (given, first), (_, second) = _parts(rng, locale), _parts(rng, locale)
    particle = rng.choice(
        ["", "", "", *(["de ", "y ", "de la "] if locale[:2] == "es" else ["da ", "dos ", "e "])]
    )
    return f"{given} {first} {particle}{second}"


def germanic(rng):
    locale = rng.choice(["nl", "nl-be", "de", "de-at"])
    given, surname = _parts(rng, locale)
    particles = ["van ", "van der ", "de ", "ter ", "op den "] if locale[:2] == "nl" else ["von ", "zur "]
    return f"{given} {rng.choice(['', '', rng.choice(particles)]) if surname.istitle() else ''}{surname}"


def cyrillic(rng):
    person, gender = _people(rng, "ru")
    middle = rng.choice(["", f"{person.patronymic(gender)} "])
    return f"{person.first_name(gender)} {middle}{person.last_name(gender)}"


TRADITIONS = {
    "Korean": korean,
    "Chinese": chinese,
    "Vietnamese": vietnamese,
    "Arabic": arabic,
    "Spanish and Portuguese": iberian,
    "Dutch and German": germanic,
    "Russian": lambda rng: anyascii(cyrillic(rng)).replace("'", ""),
    "Turkish": lambda rng: " ".join(_parts(rng, "tr")),
}
OTHER_SCRIPTS = {
    "Cyrillic": cyrillic,
    "Arabic": lambda rng: " ".join(_parts(rng, "ar-sa", "ar-eg")),
    "Chinese": lambda rng: "".join(_parts(rng, "zh")[::-1]),
    "Korean": lambda rng: "".join(_parts(rng, "ko")[::-1]),
    "Japanese": lambda rng: "".join(_parts(rng, "ja")[::-1]),
}


def list_of(one):
    """A function that draws a list, with no value from the lists that development used."""

    def draw(rng, seen=frozenset()):
        values = set()
        while len(values) < VALUES:
            values |= {one(rng)} - seen
        return sorted(values)

    used = cache(lambda: frozenset(value for seed in range(DEVELOPMENT) for value in draw(Random(seed))))
    return lambda rng: draw(rng, used())


def common(kind, rng):
    return [name.title() for name, _ in rng.sample(Counter(read_list(kind)).most_common(200), VALUES)]


def common_names(rng):
    return list(map(" ".join, zip(common("given", rng), common("surnames", rng), strict=True)))


def number(rng):
    """In a shape that development used, with new digits and letters."""
    shapes = ["########", "###-##-####", "(###) ###-####", "#### #### #### ####", "?#######", "######"]
    shapes += [
        "?? ## ## ## ?",
        "??? ??? ##?## ?###?",
        "## ###### ? ###",
        "NL## ???? #### #### ##",
        "## ? ###/##",
    ]
    pools = {"#": "0123456789", "?": "ABCDEFGHJKLMNPQRSTUVWXYZ"}
    return re.sub("[#?]", lambda found: rng.choice(pools[found[0]]), rng.choice(shapes))
