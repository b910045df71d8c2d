"""Model-written chat vocabulary that supplements wordfreq's mostly formal sources."""

# Language -> approximate minimum frequency -> words.
CHAT_WORDS = {
    "en": {
        2e-3: "u",
        3e-4: """ur r n plz pls sir bro dont im lol ok okay thanks please movie pic admin super
            nice awesome happy birthday""",
        # More frequent in India than in the English list.
        1e-4: """aunty uncle madam cricket wicket batsman batting bowler bowling innings umpire
            selfie whatsapp insta fb dp meme memes troll trolls status recharge exam exams syllabus
            tuition hostel canteen marks topper mobile sim petrol diesel auto bike scooty train bus
            ticket bollywood hero heroine villain flop blockbuster remake tension timepass shopping
            congress bjp rss pm cm mp mla ias ips cbi gst evm ipl odi rcb csk ssc upsc emi otp sms
            atm govt channel voter""",
        5e-5: """bcoz coz bcz cuz bt nt wat wht hw abt ppl gud nyc osm awsm luv lv thnx thanx thnks
            thx tnx msg frnd frnds frm shud wud cud dis dat wid hv cant didnt doesnt wont thats
            sry rply ryt tym gm gn hbd omg btw pics bday congrats dear hello trailer teaser""",
    },
    "hi": {
        3e-3: "h k nhi nahi toh ye bhai",
        1e-3: """hai hain hu hun mai mein mei yeh woh yaar yar kya kyu kuch koi tu tum tera teri
            tere mera meri mujhe aap bahut bohot acha accha ab hum na ji sab pe b hi""",
        2e-4: """m p v n g he hy hei hoon nai ni nahin nh ny bahot bhot bhut bht boht bohat
            yr yrr are arre arey abe abey oye haan han ha hn kyun kyon kyo kyuki kyunki q kia kaise
            kese kaisa kaun kon kaha kahan kab kch kuchh tujhe tujhko tune tumhe tumko tumhara
            tumhari tumhare mujhko muje mje mjhe maine mene humko hume hm apko apka apki apke apna
            bol bolo bola dekh dekho chal chalo karo kro kr krna krte krta rha rhe rhi gya gyi
            hoga hogi hoge hoga gaya bhaiya bhaijaan beta baap maa behen didi dost pyar pyaar dil
            matlab mtlb sahi shi thik theek thk bilkul zyada jyada bas bs phir fir abhi pata pta
            mast bakwas bekar pagal sala saala sale wah waah wala wale wali yaha waha yahan wahan
            lekin magar aur or ar mat jao aao aaj kal sirf chahiye chaiye liye lye sach jhoot""",
    },
    "ta": {
        3e-3: "da la ah ku tha than dhan nu oru intha indha enna illa semma vera",
        5e-4: """di pa ma na ya ye um eh ae ha va da dei dai le la il ke kku uh ra ta dha thaan
            dhaan iruku irukku iruka irukum irunthu iruntha naan nan nee ne neenga nenga namma enga
            unga avan ava avanga ivan ivanga athu adhu ithu idhu ethu edhu antha andha enaku enakku
            unaku ungaluku en un yaru yaaru yen epdi eppadi ipdi apdi ippo ipo appo eppo inga anga
            romba rombha nalla nallaa sema konjam ellam elam ellarum mattum matum kooda kuda innum
            aana ana aama illai ila venum vendam venam podu podunga poda pota poi pola mathiri
            madhiri maari mari paru paaru paaka paka patha pathu parunga panna pannu panni pannunga
            panra sollu solla sollunga vaa vanga vantha vandhu varum varuthu theriyum theriyala
            mudiyala pidikum padam paatu anna akka amma appa thambi machan machi nanba thala
            thalaiva thalaivar thalapathy mokka sathiyama aiyo ayyo seri sari oda kaga""",
    },
}

# English words that wordfreq's Hindi list spells in Devanagari. Typed in Latin they are English.
LOANWORDS = """
    ad alarm art arts atm award bag bail bank beef belt bench bike blast blog bold bolt boot booth
    boring branch brand branded branding british camp card chart chat chip chips data debit demo
    dental desk digital diploma dish disk drag drama edit end fail fan farm fast fees filing film
    films filter fit fool form fund gas gate gift global gold golf grand graph green grid gun hard
    hello helmet hit host hosting hotel id inch ink input instagram intel internet jeep jet king
    kings kit lab lens lift limit limited link list madam mam map march marketing marks mask master
    medal mega menu merit metro milk mini mint mobile mood net next paint parade park parking pasta
    pedal pen petrol photo pilot pin pink pistol plan plant plot polish porn port portal post
    posting print printing program protest pump punch radar raw retro riding ring risk robot sad
    safari salad semi seminar server set shark sheet shift shooting signal silk sim sir slim slip
    slogan smart soda sofa solar spa spin sport sports stamp stand star stars start steel step sting
    student task tax tent test testing text tips tour transport trek trend trending trip tub tweet
    van video visa vitamin voting ward warming wash web wiki wing yard zoo
"""
